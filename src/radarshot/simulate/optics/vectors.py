"""3-vectors as tuples, which Numba keeps in registers.

Numba's cache checks only the source file of a `compile_cached` function. After editing a `compile_inline`
function, delete this directory's `__pycache__`.
"""

from typing import Any

import numba
import numpy as np

from radarshot.simulate.jit import kernel

Vector = tuple[float, float, float]
Triangle = tuple[Vector, Vector, Vector]

# Relative tolerance. Adjacent facets overlap by it, so that no ray passes between them, and a facet whose
# direction cosine is smaller is edge-on.
EPSILON = 1e-9

# All fast-math flags except `ninf`, as infinity marks a miss.
_FAST_MATH: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"nnan", "nsz", "arcp", "contract", "afn", "reassoc"},
}
# Inlined functions allocate nothing, and reference counting (`_nrt`) would dominate their run time.
_INLINE_OPTIONS: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
compile_cached = kernel(nogil=True, **_FAST_MATH)
compile_inline = numba.njit(**_FAST_MATH, **_INLINE_OPTIONS)


@compile_inline
def get_vector(table: np.ndarray, row: int, column: int) -> Vector:
    """Return `table[row, column : column + 3]` as a tuple."""
    return table[row, column], table[row, column + 1], table[row, column + 2]


@compile_inline
def get_triangle(facets: np.ndarray, row: int) -> Triangle:
    return get_vector(facets, row, 0), get_vector(facets, row, 3), get_vector(facets, row, 6)


@compile_inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compile_inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compile_inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compile_inline
def negate(a: Vector) -> Vector:
    return -a[0], -a[1], -a[2]


@compile_inline
def add_scaled(point: Vector, direction: Vector, distance: float) -> Vector:
    return (
        point[0] + distance * direction[0],
        point[1] + distance * direction[1],
        point[2] + distance * direction[2],
    )


@compile_inline
def interpolate(a: Vector, b: Vector, fraction: float) -> Vector:
    return add_scaled(a, subtract(b, a), fraction)


@compile_inline
def reflect(a: Vector, normal: Vector) -> Vector:
    return add_scaled(a, normal, -2 * dot(a, normal))


@compile_inline
def project_corners(corners: Triangle, direction: Vector) -> Vector:
    """Return the dot product of each corner with `direction`."""
    return dot(corners[0], direction), dot(corners[1], direction), dot(corners[2], direction)


@compile_inline
def compute_area_vector(corners: Triangle) -> Vector:
    x, y, z = cross(subtract(corners[1], corners[0]), subtract(corners[2], corners[0]))
    return x / 2, y / 2, z / 2
