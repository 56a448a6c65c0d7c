"""Method of moments for arbitrary surfaces, with Rao-Wilton-Glisson (RWG) basis functions.

A mirror plane decouples every field into an even and an odd part. With three planes, one octant of the
body is meshed, and eight systems of one eighth the size are solved.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from radarshot.dsp.sampling import compute_lines_of_sight
from radarshot.simulate.fullwave import moments
from radarshot.simulate.fullwave.impedance_matrix import (
    compute_quadrature_points,
    compute_static_corrections,
    fill_matrix,
)
from radarshot.simulate.fullwave.surface import Surface

# Memory of a worker process, excluding its matrices.
_PROCESS_BYTES = 3e8


def compute_max_workers(
    unknown_count: float, image_count: int, wave_count: int, dtype: type = np.complex64
) -> int:
    """Return how many solves with `unknown_count` unknowns per image fit in memory; raise if none."""
    matrices = 1 if image_count == 1 else image_count + 2
    entries = matrices * unknown_count**2 + (4 * image_count + 24) * unknown_count * wave_count
    return moments.compute_max_workers(
        entries * np.dtype(dtype).itemsize + _PROCESS_BYTES, image_count * unknown_count
    )


def solve_sweep(
    surface: Surface, k: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray, polarizations: Sequence[str]
) -> np.ndarray:
    """Return the backscatter, shape (views, polarizations, wavenumbers)."""
    solver = RwgSolver(surface)
    return np.dstack(
        [
            solver.compute_backscatter(float(wavenumber), azimuth, elevation, polarizations).T
            for wavenumber in k
        ]
    )


class RwgSolver:
    """An RWG discretization, with its frequency-independent terms precomputed."""

    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self.triangles = surface.mesh.triangles
        self.halves, in_plane, self.element_width = _build_basis(surface)
        count = 3 * len(self.triangles)
        signs = np.tile([1.0, -1.0], len(self.halves))
        self.functions = sparse.csr_array(
            (signs, self.halves.ravel(), np.arange(0, len(signs) + 1, 2)), shape=(len(self.halves), count + 1)
        )[:, :count]
        areas = np.tile(np.linalg.norm(surface.mesh.area_vectors, axis=1), 3)
        self.element_length = abs(self.functions) @ areas / self.element_width

        # Row n denotes both an image (the planes it is mirrored in) and a parity (the planes it is odd
        # in).
        flips = np.zeros((2 ** len(surface.mirrors), 3), int)
        flips[:, list(surface.mirrors)] = list(itertools.product((0, 1), repeat=len(surface.mirrors)))
        self.images = 1 - 2 * flips
        self.characters = (-1) ** (flips @ flips.T)
        # Current crosses a mirror plane only in the parities that are odd in it.
        self.unknowns = [np.flatnonzero(~in_plane.any(1) | (in_plane @ odd > 0)) for odd in flips]
        self.corrections = [
            compute_static_corrections(self.triangles, self.triangles * image, self.functions)
            for image in self.images
        ]

    def compute_matrices(self, k: float, dtype: type) -> np.ndarray:
        """Return the impedance matrix between the mesh and each of its mirror images."""
        matrices: np.ndarray = np.zeros((len(self.images), len(self.halves), len(self.halves)), dtype)
        for matrix, image, (current, charge) in zip(matrices, self.images, self.corrections, strict=True):
            fill_matrix(matrix, k, self.triangles, self.triangles * image, self.halves)
            matrix[current.coords] += current.data
            matrix[charge.coords] -= charge.data / k**2
        return matrices

    def compute_backscatter(
        self, k: float, azimuth: np.ndarray, elevation: np.ndarray, polarizations: Sequence[str]
    ) -> np.ndarray:
        """Return S in meters, shape (polarizations, views)."""
        dtype = moments.select_precision(k, self.surface.smallest_cell)
        matrices = self.compute_matrices(k, dtype)
        line_of_sight, fields = _compute_polarization_basis(azimuth, elevation)
        components = sorted(set("".join(polarizations)))
        backscatter = np.zeros((len(polarizations), len(line_of_sight)), complex)
        excitation = np.stack(
            [
                self._compute_excitation(
                    k, line_of_sight * image, [fields[p] * image for p in components], dtype
                )
                for image in self.images
            ]
        )
        for signs, unknowns in zip(self.characters.astype(dtype), self.unknowns, strict=True):
            if not len(unknowns):
                continue
            matrix = (
                matrices[0]
                if len(signs) == 1
                else np.tensordot(signs, matrices, 1)[np.ix_(unknowns, unknowns)]
            )
            solution = moments.solve_currents(
                matrix,
                np.tensordot(signs, excitation, 1)[unknowns],
                k,
                self.element_length[unknowns],
                self.element_width[unknowns],
            )
            currents, sources = (
                dict(zip(components, np.hsplit(x, len(components)), strict=True)) for x in solution
            )
            backscatter -= [(sources[pair[0]] * currents[pair[1]]).sum(0) for pair in polarizations]
        return backscatter / len(self.images) * np.exp(2j * k * line_of_sight @ self.surface.center)

    def _compute_excitation(
        self, k: float, line_of_sight: np.ndarray, fields: list[np.ndarray], dtype: type
    ) -> np.ndarray:
        """Return ∫ fₙ · E for each plane wave, shape (functions, fields × views)."""
        real = np.finfo(dtype).dtype
        points = compute_quadrature_points(self.triangles)
        phasors = moments.compute_phasor((k * points).astype(real) @ line_of_sight.T.astype(real))
        arms = (points[:, None] - self.triangles[:, :, None]).swapaxes(2, 3).reshape(-1, 9, 3) / 6
        moment = (arms.astype(real) @ phasors.view(real)).view(dtype).reshape(len(points), 3, 3, -1)
        tested = [np.einsum("tacv,vc->atv", moment, field.astype(real)) for field in fields]
        return self.functions.astype(real) @ np.concatenate(tested, axis=2).reshape(3 * len(points), -1)


def _build_basis(surface: Surface) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The basis: each function's two halves, the mirror planes (xyz) that it crosses, and its edge's length.

    An edge shared by n triangles has n − 1 functions, so junctions carry current and free edges none.
    An edge in a mirror plane has one more, whose second half lies in the image.
    """
    ends, edge_of = surface.find_edges()
    edge_of = edge_of.T.ravel()
    order = np.argsort(edge_of, kind="stable")
    same = edge_of[order[1:]] == edge_of[order[:-1]]
    pairs = np.c_[order[:-1][same], order[1:][same]]
    in_plane = surface.is_in_mirror_plane(ends)
    crossing = order[np.r_[True, ~same]][in_plane.any(1)]
    halves = np.r_[pairs, np.c_[crossing, np.full(len(crossing), len(order))]]
    crosses = np.r_[np.zeros((len(pairs), 3), bool), in_plane[in_plane.any(1)]]
    return halves, crosses, surface.compute_edge_lengths(ends)[edge_of[halves[:, 0]]]


def _compute_polarization_basis(
    azimuth: np.ndarray, elevation: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    line_of_sight, phi = compute_lines_of_sight(azimuth, elevation), np.radians(azimuth)
    horizontal = np.c_[-np.sin(phi), np.cos(phi), np.zeros_like(phi)]
    return line_of_sight, {"H": horizontal, "V": np.cross(horizontal, line_of_sight)}
