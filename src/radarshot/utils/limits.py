"""Limits on the size of inputs, and checks against them and against the available memory."""

import sys
from collections.abc import Iterator
from pathlib import Path

from radarshot.exceptions import LimitExceededError

MAX_CELLS = 65_536
MAX_ECHOES = 20_000_000
MAX_TARGETS = 1_000
MAX_ENROLLED = 50_000
MAX_UNLABELED = 1_000_000
MAX_TRIANGLES = 2_000_000

# Smaller allocations are not checked, as reading the memory limit is slow.
_MIN_CHECKED_BYTES = 2**28
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_limit(count: int, limit: int, noun: str, hint: object) -> None:
    """Raise `LimitExceededError` if `count` items, named by the plural `noun`, exceed `limit`."""
    if count > limit:
        raise LimitExceededError(t"{count:,} {noun} are more than the limit of {limit:,}. {hint}")


def check_pool_size(count: int) -> None:
    check_limit(count, MAX_UNLABELED, "unlabeled echoes", "Use a subsample, such as every tenth echo.")


def check_memory(size: float, subject: str, hint: object) -> None:
    """Raise `LimitExceededError` if `size` bytes exceed this process's memory limit."""
    if size > _MIN_CHECKED_BYTES and size > (memory := get_memory_limit()):
        raise LimitExceededError(
            t"{subject} would take {size / 1e9:,.1f} GB of memory, "
            t"but the limit is {memory / 1e9:.1f} GB. {hint}"
        )


def count_jobs_in_memory(size: float) -> int:
    """Return how many jobs of `size` bytes fit into the available memory; at least one."""
    import psutil

    return max(1, int(min(psutil.virtual_memory().available, get_memory_limit()) // size))


def get_memory_limit() -> int:
    """Return the bytes that this process may use: the minimum of RAM, cgroup limits and ulimit."""
    import psutil

    limits = [psutil.virtual_memory().total, *_read_cgroup_limits()]
    if sys.platform != "win32":
        import resource

        if (address_limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(address_limit)
    return min(limits)


def _read_cgroup_limits() -> Iterator[int]:
    """Yield the memory limits of this process's cgroup (v1 or v2) and of its ancestors."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in ("", "memory"):
            continue
        group_path = Path(group.lstrip("/"))
        for directory in (group_path, *group_path.parents):
            file = (
                _GROUPS / controller / directory / ("memory.limit_in_bytes" if controller else "memory.max")
            )
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                yield int(limit)
