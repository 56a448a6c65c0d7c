"""Thread parallelism over batches. NumPy releases the GIL while it computes."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

# More threads would mostly wait for the GIL.
_MAX_THREADS = 6


def split_batches(count: int, max_size: int) -> list[slice]:
    """Split `count` rows into the minimum number of near-equal batches of at most `max_size` rows."""
    size = math.ceil(count / math.ceil(count / max_size)) if count > max_size else max_size
    return [slice(start, start + size) for start in range(0, count, size)]


def map_parallel[Batch, Result](
    function: Callable[[Batch], Result], batches: Sequence[Batch]
) -> list[Result]:
    """Apply `function` to each batch, in order, on as many threads as BLAS may use (OMP_NUM_THREADS).

    BLAS alone would parallelize only the large products, and leave the other cores idle in between.
    """
    _raise_mmap_threshold()
    if len(batches) < 2:
        return list(map(function, batches))
    from concurrent.futures import ThreadPoolExecutor

    thread_count = min(
        [_MAX_THREADS, len(batches), *(library["num_threads"] for library in _get_blas_controller().info())]
    )
    if thread_count < 2:
        return list(map(function, batches))
    with _get_blas_controller().limit(limits=1), ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(function, batches))


def limit_numpy_threads() -> AbstractContextManager[Any]:
    """Limit NumPy's BLAS to one thread. Its idle threads would spin on the cores that torch needs."""
    return _get_blas_controller().select(prefix=["libscipy_openblas"]).limit(limits=1)


@cache
def _raise_mmap_threshold() -> None:
    """Make glibc reuse the memory of large arrays, whose page faults would take a third of a batch's time.

    Its mmap threshold rises to the size of the largest freed block, up to 32 MiB.
    """
    np.empty(31 * 2**20, np.uint8)


@cache
def _get_blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
