"""Method of moments for bodies of revolution about z, with one small system per azimuthal mode.

Mode m has a current cos mφ along the outline (triangle basis) and sin mφ around the axis (pulse basis),
after Mautz and Harrington. Both are sampled at two Gauss points per segment.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ellipkm1

from radarshot.exceptions import InvalidInputError
from radarshot.simulate.fullwave import moments
from radarshot.simulate.fullwave.quadrature import get_gauss_rule

_MIN_SEGMENTS = 24
_MIN_CORNER_ANGLE = np.radians(20)
# The charge density is singular at a corner, so adjacent segments are split at these fractions.
_GRADING = np.array([1 / 12, 1 / 3])


def solve_sweep(
    points: np.ndarray, segment: float, k: np.ndarray, elevation: np.ndarray, polarizations: Sequence[str]
) -> np.ndarray:
    """Return the backscatter (views, polarizations, wavenumbers), with a segment length of `segment`."""
    solver, theta = _RevolutionSolver(_subdivide(points, segment)), np.radians(90 - elevation)
    vv, hh = np.dstack([solver.compute_backscatter(float(wavenumber), theta) for wavenumber in k])
    return np.stack([{"VV": vv, "HH": hh}.get(name, 0 * vv) for name in polarizations], axis=1)


def compute_max_segment_length(points: np.ndarray) -> float:
    """Return the limit at any wavelength. The kernel varies on the scale of the radius, as for a wire."""
    return min(_compute_length(points) / _MIN_SEGMENTS, 1.5 * points[:, 0].max())


def compute_max_workers(points: np.ndarray, segment: float, k: float, view_count: int) -> int:
    """Return how many solves fit in memory concurrently, and raise if not even one does."""
    samples = 2 * (_compute_length(points) / segment + 3 * len(points))
    order_count = _compute_max_mode(k * points[:, 0].max()) + 6
    return moments.compute_max_workers(48 * order_count * samples * (samples + view_count), samples)


def validate_outline(outline: ArrayLike) -> np.ndarray:
    """Return the outline as an array (points, 2), without consecutive duplicates."""
    points = np.asarray(outline, dtype=float)
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 2 or not np.isfinite(points).all():
        raise InvalidInputError(
            f"An outline must be two or more finite rows of radius and z in meters; got shape {points.shape}."
        )
    points = points[np.r_[True, np.diff(points, axis=0).any(1)]]
    radius = points[:, 0]
    if len(points) < 2 or radius.min() < 0 or not radius.any() or not radius[1:-1].all():
        raise InvalidInputError(
            "An outline needs a nonzero length, and a positive radius except at its two ends."
        )
    if (points[0] == points[-1]).all():
        raise InvalidInputError(
            "The outline is a closed loop, which this solver does not support. Simulate a ring as a mesh."
        )
    return points


def _subdivide(points: np.ndarray, max_length: float) -> np.ndarray:
    """Split the outline into segments of at most `max_length`, graded toward corners and rims."""
    steps = np.diff(points, axis=0) @ [1, 1j]
    bend_angle = np.abs(np.angle(steps[1:] / steps[:-1]))
    is_corner = np.r_[points[0, 0] > 0, bend_angle > _MIN_CORNER_ANGLE, points[-1, 0] > 0]
    nodes = [points[:1]]
    for (start, end), (sharp_start, sharp_end) in zip(pairwise(points), pairwise(is_corner), strict=True):
        count = int(np.ceil(np.linalg.norm(end - start) / max_length - 1e-9)) or 1
        fractions = [np.arange(1, count + 1) / count]
        fractions += [_GRADING / count] * int(sharp_start) + [1 - _GRADING / count] * int(sharp_end)
        nodes.append(start + np.sort(np.concatenate(fractions))[:, None] * (end - start))
    return np.concatenate(nodes)


def _compute_length(points: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def _compute_max_mode(ka: float) -> int:
    return int(np.ceil(ka + 1.5 * ka ** (1 / 3)))


class _RevolutionSolver:
    """A discretized outline, with its frequency-independent terms precomputed."""

    def __init__(self, nodes: np.ndarray) -> None:
        steps = np.diff(nodes, axis=0)
        lengths, count = np.linalg.norm(steps, axis=1), len(steps)
        along, _ = get_gauss_rule(2)
        self.rho, self.z = (nodes[:-1, None] + along[:, None] * steps[:, None]).reshape(-1, 2).T
        self.min_segment = lengths.min()

        # Each basis function, as its weighted current and charge at the sample points.
        def build_triangle_basis(rising: Any, falling: Any) -> np.ndarray:
            values = np.kron(np.eye(count - 1, count), rising) + np.kron(np.eye(count - 1, count, 1), falling)
            return np.vstack([values / 2, np.zeros((count, 2 * count))])

        pulses = np.vstack([np.zeros((count - 1, 2 * count)), np.kron(np.eye(count), [0.5, 0.5])])
        radial, axial = (build_triangle_basis(along, 1 - along) * step.repeat(2) for step in steps.T)
        azimuthal = pulses * self.rho
        charge = build_triangle_basis([1, 1], [-1, -1]) + pulses
        # Radial ± azimuthal currents have x and y parts that vary as mode m ± 1, so each needs one kernel.
        parts = (radial + azimuthal, radial - azimuthal, axial, charge)
        self.basis = {
            dtype: [sparse.csr_array(part.astype(dtype)) for part in parts]
            for dtype in (np.dtype(np.float32), np.dtype(np.float64))
        }
        self.is_pulse = pulses.any(1)
        middle = (nodes[1:, 0] + nodes[:-1, 0]) / 2
        self.element_length = np.r_[(lengths[1:] + lengths[:-1]) / 2, np.minimum(lengths, middle)]
        self.element_width = np.r_[nodes[1:-1, 0], lengths]

        rows, columns = np.triu_indices(2 * count)
        self.pair = np.empty((2 * count, 2 * count), np.intp)
        self.pair[rows, columns] = self.pair[columns, rows] = np.arange(len(rows))
        self.gap = (self.rho[rows] - self.rho[columns]) ** 2 + (self.z[rows] - self.z[columns]) ** 2
        self.span = 4 * self.rho[rows] * self.rho[columns]
        self.static = _compute_static_kernel(nodes, self.rho, self.z)[rows, columns]

    def compute_backscatter(self, k: float, theta: np.ndarray) -> np.ndarray:
        """Return S for VV and HH at the polar angles `theta`, shape (2, angles)."""
        dtype = moments.select_precision(k, self.min_segment)
        real = np.finfo(dtype).dtype
        max_mode = _compute_max_mode(k * self.rho.max())
        kernel = self._compute_modal_kernels(k, max_mode + 2).astype(dtype, copy=False)
        wave = self._compute_modal_waves(k, theta, max_mode + 2, real)
        plus, minus, axial, charge = self.basis[real]
        cos, sin = np.cos(theta, dtype=real), np.sin(theta, dtype=real)
        echo = np.zeros(2 * len(theta), complex)
        for m in range(max_mode + 1):
            above, below = m + 1, abs(m - 1)
            order = np.where(self.is_pulse, m / k, 1 / k).astype(real)
            matrix = (_project_kernel(plus, kernel[above]) + _project_kernel(minus, kernel[below])) / 2
            matrix += _project_kernel(axial, kernel[m]) - _project_kernel(charge, kernel[m]) * np.outer(
                order, order
            )
            upper, lower = _multiply_real(plus, wave[above]) / 2, _multiply_real(minus, wave[below]) / 2
            waves = np.hstack([(upper + lower) * cos - _multiply_real(axial, wave[m]) * sin, lower - upper])
            currents, sources = moments.solve_currents(
                matrix, waves, k, self.element_length, self.element_width
            )
            echo -= (sources * currents).sum(0) / (np.pi if m else 2 * np.pi)
        return echo.reshape(2, -1)

    def _compute_modal_kernels(self, k: float, order_count: int) -> np.ndarray:
        """∫ cos nψ · e^(−jkR) / R dψ around the axis, as (n, point, point)."""
        fraction, weight = get_gauss_rule(order_count + int(k * self.rho.max()) + 4)
        psi, weight = np.pi * fraction[:, None].astype("f4"), 2 * np.pi * weight.astype("f4")
        distance = np.sqrt(self.gap.astype("f4") + np.sin(psi / 2) ** 2 * self.span.astype("f4"))
        harmonics = np.cos(np.arange(order_count, dtype="f4")[:, None] * psi.T) * weight
        inverse, phase = 1 / distance, k * distance
        kernels = np.empty((order_count, len(self.gap)), np.complex64)
        # Quadrature is inaccurate for 1 / R between close points; substitute the exact static integral.
        kernels.real = harmonics @ (np.cos(phase) * inverse) + (self.static - weight @ inverse)
        kernels.imag = -harmonics @ (np.sin(phase) * inverse)
        return kernels.take(self.pair, axis=1)

    def _compute_modal_waves(
        self, k: float, theta: np.ndarray, order_count: int, real: np.dtype
    ) -> np.ndarray:
        """∫ cos nφ · e^(jk·r) dφ, as (n, point, angle). The midpoint rule is quicker than Bessel calls."""
        count = order_count + 2
        phi = np.pi * (np.arange(count) + 0.5) / count
        across, up = (k * np.outer(*pair) for pair in ((self.rho, np.sin(theta)), (self.z, np.cos(theta))))
        waves = moments.compute_phasor(np.multiply.outer(np.cos(phi), across, dtype=real) + up.astype(real))
        harmonics = (np.cos(np.outer(np.arange(order_count), phi)) * 2 * np.pi / count).astype(real)
        return np.tensordot(harmonics, waves.view(real), 1).view(waves.dtype)


def _multiply_real(basis: sparse.csr_array, field: np.ndarray) -> np.ndarray:
    """basis @ field, in real arithmetic, which SciPy does several times faster."""
    return (basis @ np.ascontiguousarray(field).view(basis.dtype)).view(field.dtype)


def _project_kernel(basis: sparse.csr_array, kernel: np.ndarray) -> np.ndarray:
    return _multiply_real(basis, _multiply_real(basis, kernel).T)


def _compute_ring_potential(rho: np.ndarray, z: np.ndarray, rho2: np.ndarray, z2: np.ndarray) -> np.ndarray:
    """∫ dψ / R between a point and a ring."""
    far = (rho + rho2) ** 2 + (z - z2) ** 2
    return 4 * ellipkm1(((rho - rho2) ** 2 + (z - z2) ** 2) / far + 1e-300) / np.sqrt(far)


def _compute_static_kernel(nodes: np.ndarray, rho: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The ring potential between sample points.

    It has a logarithmic singularity, so between close segments it is replaced by the values that make
    the two-point rule give the true integral.
    """
    kernel = _compute_ring_potential(rho[:, None], z[:, None], rho, z)
    starts, steps = nodes[:-1], np.diff(nodes, axis=0)
    middles, lengths = starts + steps / 2, np.linalg.norm(steps, axis=1)
    distances = np.linalg.norm(middles[:, None] - middles, axis=2)
    i, j = np.nonzero(np.triu(distances < 1.2 * (lengths[:, None] + lengths)))

    x, w = get_gauss_rule(8)
    outer, outer_weight = x * x * (3 - 2 * x), 6 * x * (1 - x) * w  # clustered at both ends
    test = starts[i, None] + outer[:, None] * steps[i, None]
    nearest = np.einsum("poc,pc->po", test - starts[j, None], steps[j]) / lengths[j, None] ** 2
    nearest = nearest.clip(0, 1)[..., None]
    x, w = get_gauss_rule(10)
    away, weight = x**3, 3 * x**2 * w  # clustered at the nearest point, on both sides
    inner = np.concatenate([nearest * (1 - away), nearest + (1 - nearest) * away], axis=2)
    inner_weight = np.concatenate([nearest * weight, (1 - nearest) * weight], axis=2)
    source = (starts[j, c, None, None] + inner * steps[j, c, None, None] for c in range(2))
    potential = inner_weight * _compute_ring_potential(test[..., :1], test[..., 1:], *source)

    (first, second), _ = get_gauss_rule(2)

    def evaluate_lagrange(t: np.ndarray) -> np.ndarray:
        return np.stack([second - t, t - first]) / (second - first)

    blocks = 4 * np.einsum(
        "ao,bpo->pab", evaluate_lagrange(outer) * outer_weight, (evaluate_lagrange(inner) * potential).sum(3)
    )
    kernel.reshape(len(steps), 2, len(steps), 2)[i, :, j, :] = blocks
    return kernel
