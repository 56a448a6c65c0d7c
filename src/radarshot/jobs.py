"""Runs independent jobs on local processes or a Dask cluster, with progress and checkpoints."""

import functools
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from radarshot.exceptions import InvalidParameterError, MissingDependencyError
from radarshot.persistence.atomic import PathLike, write_atomically
from radarshot.utils.formatting import format_list
from radarshot.utils.progress import track_progress

# The positional arguments of one call.
Job = tuple[Any, ...]

_WORKER_DIED = "A worker process died, probably out of memory."

_dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)
# A Dask worker may have several threads, but torch's random state and numba's thread pool are per process.
_job_lock = threading.RLock()


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run the simulations and studies inside this context manager on a Dask cluster.

    The scheduler and the workers need the same version of radarshot, but no shared file system.

    Args:
        address: The address of the Dask scheduler. None uses the local cores.

    Raises:
        InvalidParameterError: No scheduler responds at `address`.
        MissingDependencyError: Dask is not installed, or the scheduler or a worker lacks this version.

    Example:
        >>> import radarshot as rs
        >>> with rs.cluster("tcp://127.0.0.1:8786"):  # doctest: +SKIP
        ...     echoes = rs.simulate.airframes()
    """
    if address is None:
        yield
        return
    if not find_spec("distributed"):
        raise MissingDependencyError(
            'A cluster needs the cluster extra. In the source directory, run: pip install ".[cluster]"'
        )
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except OSError:
        raise InvalidParameterError(
            f"No Dask scheduler responds at {address}. Start one with `dask scheduler`."
        ) from None
    try:
        _check_cluster_versions(client)
        with _dask_client.set(client):
            yield
    finally:
        client.close()


def run_jobs[Arrays: (np.ndarray, dict[str, np.ndarray])](
    function: Callable[..., Arrays],
    arguments: Sequence[Job],
    description: str,
    *,
    checkpoint: PathLike | None = None,
    workers: int | None = None,
    resumable: bool = False,
) -> list[Arrays]:
    """Return `[function(*job) for job in arguments]`, computed in parallel.

    Args:
        function: A module-level function whose result depends on its arguments only.
        arguments: The positional arguments of each job.
        description: The label of the progress bar.
        checkpoint: A directory that caches each result under a hash of the function and its arguments.
        workers: The maximum number of local processes, to limit memory. The default is one per core.
        resumable: Also pass each local job `checkpoint=`, a file for its own intermediate state.

    Raises:
        ChildProcessError: A worker process died.
    """
    cache_paths = {} if checkpoint is None else _build_cache_paths(Path(checkpoint), function, arguments)
    results = {index: _read_result(path) for index, path in cache_paths.items() if path.exists()}
    pending = {index: job for index, job in enumerate(arguments) if index not in results}
    state_paths = {index: path.with_suffix(".checkpoint") for index, path in cache_paths.items() if resumable}
    if (client := _dask_client.get()) is not None:
        completed = _run_on_cluster(client, function, pending)
    else:
        completed = _run_locally(function, pending, state_paths, workers)
    for index, result in track_progress(completed, description, total=len(pending)):
        results[index] = result
        if cache_paths:
            arrays: dict[str, Any] = result if isinstance(result, dict) else {"arr_0": result}
            with write_atomically(cache_paths[index], overwrite=True) as temporary_path:
                np.savez(temporary_path, **arrays)
        if state_paths:
            state_paths[index].unlink(missing_ok=True)
    return [results[index] for index in range(len(arguments))]


@contextmanager
def run_first_job_in_process[Item](
    generator: Callable[..., Iterator[Item]], arguments: Sequence[Job]
) -> Iterator[tuple[Iterator[Item], Iterator[Item]]]:
    """Run `generator(*job)` for each job on its own core, the first in this process to show its progress.

    Worker processes see large arrays read-only, and are cancelled when the context exits.

    Yields:
        The items of the first job, and the chained items of all other jobs.
    """
    first, *others = arguments
    pool = joblib.Parallel(len(arguments), return_as="generator")
    outputs = pool(joblib.delayed(_collect_items)(os.getpid(), generator, job) for job in others)
    try:
        with threadpool_limits(1), _translate_worker_crash():
            yield generator(*first), chain.from_iterable(outputs)
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns that jobs were cancelled.
            outputs.close()


def _collect_items[Item](parent_pid: int, generator: Callable[..., Iterator[Item]], job: Job) -> list[Item]:
    _watch_parent(parent_pid)
    return list(generator(*job))


def _run_locally(
    function: Callable[..., Any],
    jobs: Mapping[int, Job],
    state_paths: Mapping[int, Path],
    workers: int | None,
) -> Iterator[tuple[int, Any]]:
    pool = joblib.Parallel(
        n_jobs=max(1, min(len(jobs), workers or len(jobs), joblib.cpu_count())),
        return_as="generator_unordered",
        max_nbytes=None,  # Read-only memory maps would make numba compile each kernel twice.
    )
    with _translate_worker_crash():
        yield from pool(
            joblib.delayed(_run_job)(os.getpid(), index, function, state_paths.get(index), *job)
            for index, job in jobs.items()
        )


@contextmanager
def _translate_worker_crash() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor as error:
        raise ChildProcessError(f"{_WORKER_DIED} Set LOKY_MAX_CPU_COUNT=1 to use fewer workers.") from error


def _run_on_cluster(client: Any, function: Callable[..., Any], jobs: Mapping[int, Job]) -> Iterator[Any]:
    from dask import delayed
    from distributed import KilledWorker, as_completed

    # Each argument is one node of the graph, so the scheduler can resend it if a worker dies.
    nodes = {id(value): delayed(value, traverse=False) for job in jobs.values() for value in job}
    calls = [
        delayed(_run_job)(None, index, function, None, *(nodes[id(value)] for value in job))
        for index, job in jobs.items()
    ]
    try:
        for future in as_completed(client.compute(calls), loop=client.loop):
            yield future.result()
    except KilledWorker as error:
        # A worker that joined after the version check dies when it cannot unpickle a job.
        raise ChildProcessError(
            f"{_WORKER_DIED} Give each worker more memory, and check that it has radarshot installed."
        ) from error


def _check_cluster_versions(client: Any) -> None:
    """Check that the scheduler and the workers, which all unpickle the jobs, have this radarshot version."""
    expected, versions = version("radarshot"), client.get_versions(packages=["radarshot"])
    nodes = {f"the scheduler at {client.scheduler.address}": versions["scheduler"]}
    nodes |= {f"the worker at {address}": info for address, info in versions["workers"].items()}
    problems = [
        f"{node} has {f'version {actual}' if actual else 'no radarshot'}"
        for node, info in nodes.items()
        if (actual := info["packages"]["radarshot"]) != expected
    ]
    if problems:
        raise MissingDependencyError(
            f"The Dask cluster needs radarshot {expected}, but {format_list(problems)}. "
            "Install it there, and restart those processes."
        )


def _run_job(
    parent_pid: int | None, index: int, function: Callable[..., Any], state_path: Path | None, *job: Any
) -> tuple[int, Any]:
    _watch_parent(parent_pid)
    with _job_lock:
        return index, function(*job) if state_path is None else function(*job, checkpoint=state_path)


@functools.cache
def _watch_parent(parent_pid: int | None) -> None:
    """Terminate this local worker when its parent exits. It would otherwise finish, and idle for minutes."""
    if parent_pid in (None, os.getpid()):
        return

    def wait_and_terminate() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent_pid).wait()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait_and_terminate, daemon=True).start()


def _read_result(path: Path) -> Any:
    with np.load(path) as arrays:
        return arrays["arr_0"] if "arr_0" in arrays else dict(arrays)


def _build_cache_paths(directory: Path, function: Callable[..., Any], jobs: Sequence[Job]) -> dict[int, Path]:
    """Name a file for each job by a hash of the version, function and arguments."""
    directory.mkdir(parents=True, exist_ok=True)
    compute_hash = functools.partial(joblib.hash, hash_name="sha1")
    distinct_values = {id(value): value for job in jobs for value in job}
    hashes = {key: compute_hash(value) for key, value in distinct_values.items()}
    prefix = f"{version('radarshot')} {function.__module__} {function.__qualname__}"
    keys = (prefix + "".join(hashes[id(value)] for value in job) for job in jobs)
    return {index: directory / f"{compute_hash(key)}.npz" for index, key in enumerate(keys)}
