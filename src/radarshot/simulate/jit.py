"""Just-in-time compilation of the solver kernels."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a `numba.njit` decorator that caches the machine code, if a cache directory is writable."""

    def decorator(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package directory nor the home directory is writable.
            return numba.njit(**options)(function)

    return decorator
