"""The impedance matrix of Rao-Wilton-Glisson (RWG) functions, between a mesh and itself or its image.

A triangle has three half functions, (r − corner) / 2A, each with unit current across the opposite edge.
Every pair of triangles is integrated by a 3 × 3-point rule. For near pairs, the rule's error on the static
kernel 1 / R is subtracted (singularity extraction); that correction is independent of frequency.
"""

from math import factorial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from radarshot.simulate.fullwave.quadrature import build_triangle_rule, compute_triangle_potentials
from radarshot.simulate.jit import kernel

# A pair is near if its centroid distance is below this multiple of the sum of its radii.
_NEAR_DISTANCE_FACTOR = 1.5
_BATCH_SIZE = 1024
_SINE, _COSINE = (
    np.array([(-1) ** n / factorial(2 * n + odd) for n in range(6, -1, -1)], np.float32) for odd in (1, 0)
)

_compile = kernel(fastmath=True, error_model="numpy")


def compute_quadrature_points(triangles: np.ndarray) -> np.ndarray:
    """Return each triangle's three quadrature points, midway from the centroid to each corner."""
    return (triangles + triangles.mean(1, keepdims=True)) / 2


def fill_matrix(
    matrix: np.ndarray, k: float, tests: np.ndarray, sources: np.ndarray, halves: np.ndarray
) -> None:
    """Add the 3 × 3-point quadrature of the impedance integrals to `matrix`, in its precision.

    Args:
        matrix: Shape (functions, functions), modified in place.
        k: Wavenumber in rad/m.
        tests, sources: Test and source triangles (triangles, corner, xyz), in the same order.
        halves: Shape (functions, 2): indices of each function's positive and negative half, as corner ·
            triangles + triangle. The index 3 · triangles denotes a missing half.
    """
    real = matrix.real.dtype
    count = len(tests)
    ends = np.argsort(halves, axis=None)
    first_end = np.searchsorted(halves.ravel()[ends], np.arange(3 * count + 1))

    def to_coordinate_major(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return np.ascontiguousarray(values.transpose(1, 2, 0), dtype)

    points = [
        to_coordinate_major(compute_quadrature_points(side), np.dtype("f4")) for side in (tests, sources)
    ]
    arms = [to_coordinate_major(side - compute_quadrature_points(side), real) for side in (tests, sources)]
    _fill_rows(matrix.view(real), real.type(k), *points, *arms, halves.astype("u4"), ends, first_end)


@_compile
def _fill_rows(
    matrix: np.ndarray,
    k: float,
    test_points: np.ndarray,
    source_points: np.ndarray,
    test_arms: np.ndarray,
    source_arms: np.ndarray,
    halves: np.ndarray,
    ends: np.ndarray,
    first_end: np.ndarray,
) -> None:
    """Inner loops run over source triangles, contiguously, so that they compile to vector instructions."""
    count = test_points.shape[2]
    green = np.empty((2, 3, 3, count), np.float32)
    moments = np.zeros((2, 3 * count + 1), matrix.dtype)
    row = np.empty(matrix.shape[1], matrix.dtype)
    weights = np.empty((3, 4), matrix.dtype)
    for triangle in range(count):
        for i in range(3):
            for j in range(3):
                _compute_green(
                    k, test_points[i, :, triangle], source_points[j], green[0, i, j], green[1, i, j]
                )
        for corner in range(3):
            for i in range(3):
                for axis in range(3):
                    weights[i, axis] = (
                        test_arms[i, axis, triangle] - 2 * test_arms[corner, axis, triangle]
                    ) / 36
                weights[i, 3] = -1 / (9 * k * k)
            for part in range(2):
                _integrate_sources(green[part], weights, source_arms, moments[part, :-1].reshape(3, count))
            for column in range(len(halves)):
                leaves, enters = halves[column, 0], halves[column, 1]
                row[2 * column] = moments[0, leaves] - moments[0, enters]
                row[2 * column + 1] = moments[1, leaves] - moments[1, enters]
            half = corner * count + triangle
            for end in ends[first_end[half] : first_end[half + 1]]:
                target, sign = matrix[end // 2], np.float32(1 - 2 * (end % 2))
                for column in range(len(row)):
                    target[column] += sign * row[column]


@_compile
def _compute_green(
    k: float, point: np.ndarray, sources: np.ndarray, real: np.ndarray, imag: np.ndarray
) -> None:
    """Compute e^(−jkR) / R in single precision, or its finite part −jk at R = 0."""
    f = np.float32
    x, y, z, cycles_per_meter = point[0], point[1], point[2], f(k / (2 * np.pi))
    for n in range(len(real)):
        dx, dy, dz = sources[0, n] - x, sources[1, n] - y, sources[2, n] - z
        distance = np.sqrt(dx * dx + dy * dy + dz * dz + f(1e-24))
        cycles = distance * cycles_per_meter
        # Taylor series of the half angle, within ±π/2: a call to sin or cos would not be vectorized.
        half = (cycles - np.floor(cycles + f(0.5))) * f(np.pi)
        sine = cosine = f(0)
        for term in range(len(_SINE)):
            sine = sine * (half * half) + _SINE[term]
            cosine = cosine * (half * half) + _COSINE[term]
        sine *= half
        inverse = f(1) / distance
        real[n] = (f(1) - f(2) * sine * sine) * inverse if distance > f(1e-11) else f(0)
        imag[n] = f(-2) * sine * cosine * inverse


@_compile
def _integrate_sources(green: np.ndarray, weights: np.ndarray, arms: np.ndarray, moments: np.ndarray) -> None:
    """Integrate one test half function (current and charge at three points) against all sources."""
    for n in range(green.shape[2]):
        x = y = z = shared = np.float32(0)
        for j in range(3):
            for i in range(3):
                g = green[i, j, n]
                dx, dy, dz = g * weights[i, 0], g * weights[i, 1], g * weights[i, 2]
                shared += dx * arms[j, 0, n] + dy * arms[j, 1, n] + dz * arms[j, 2, n] + g * weights[i, 3]
                x, y, z = x + dx, y + dy, z + dz
        for corner in range(3):
            projection = x * arms[corner, 0, n] + y * arms[corner, 1, n] + z * arms[corner, 2, n]
            moments[corner, n] = shared - projection - projection


def _find_near_pairs(tests: np.ndarray, sources: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs (p, q), p ≤ q, with centroid distance below `factor` × the sum of their radii."""
    centers = tests.mean(1)
    radii = np.linalg.norm(tests - centers[:, None], axis=2).max(1)
    found = KDTree(centers).sparse_distance_matrix(
        KDTree(sources.mean(1)), 2 * factor * radii.max(), output_type="ndarray"
    )
    p, q = found["i"], found["j"]
    keep = (p <= q) & (found["v"] < factor * (radii[p] + radii[q]))
    return p[keep], q[keep]


def compute_static_corrections(
    tests: np.ndarray, sources: np.ndarray, functions: sparse.csr_array
) -> tuple[sparse.coo_array, sparse.coo_array]:
    """Return the near-field corrections; add current − charge / k² to the result of `fill_matrix`.

    `functions` is the ±1 incidence matrix of shape (functions, half functions).
    """
    count = len(tests)
    p, q = _find_near_pairs(tests, sources, _NEAR_DISTANCE_FACTOR)
    current, charge = np.empty((2, len(p), 3, 3))
    for start in range(0, len(p), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        current[batch], charge[batch] = _compute_quadrature_error(tests[p[batch]], sources[q[batch]])
    corners = count * np.arange(3)
    rows, columns = np.broadcast_arrays(p[:, None, None] + corners[:, None], q[:, None, None] + corners)
    symmetry_weight = np.where(p == q, 0.5, 1)[:, None, None]

    def assemble(blocks: np.ndarray) -> sparse.coo_array:
        entries = (blocks * symmetry_weight).ravel(), (rows.ravel(), columns.ravel())
        upper = functions @ sparse.csr_array(entries, shape=(3 * count, 3 * count)) @ functions.T
        return (upper + upper.T).tocoo()

    return assemble(current), assemble(charge)


def _compute_quadrature_error(tests: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return exact minus quadrature static terms: current (pairs, 3, 3) and charge (pairs, 1, 1)."""
    barycentric, weights = build_triangle_rule(4)
    fine, coarse, source_points = (
        barycentric @ tests,
        compute_quadrature_points(tests),
        compute_quadrature_points(sources),
    )
    scalar, vector = compute_triangle_potentials(sources, fine)
    # Rounded as in `fill_matrix`, so that the same large values cancel.
    distance = np.linalg.norm(coarse.astype("f4")[:, :, None] - source_points.astype("f4")[:, None], axis=3)
    inverse = np.divide(1 / 9, distance, out=np.zeros(distance.shape), where=distance > 1e-11)
    points = np.concatenate([fine, coarse], axis=1)
    scalar = np.concatenate([scalar * weights, -inverse.sum(2)], axis=1)
    vector = np.concatenate([vector * weights[:, None], -inverse @ source_points], axis=1)
    # Σ (r − a) · (vector − b · scalar), multiplied out.
    charge = scalar.sum(1)[:, None, None]
    current = (
        np.einsum("npc,npc->n", points, vector)[:, None, None]
        - tests @ vector.sum(1)[:, :, None]
        + (charge * tests - scalar[:, None] @ points) @ sources.swapaxes(1, 2)
    )
    return current / 4, charge
