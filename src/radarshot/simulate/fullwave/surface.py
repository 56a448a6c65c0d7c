"""Meshes for the RWG solver, reduced by mirror symmetry and refined to the wavelength."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from radarshot.simulate.mesh import Mesh, remove_unused_vertices

_MIN_CREASE_ANGLE = np.radians(40)
# The charge density is singular at an edge, so adjacent cells are split at this fraction of their width.
_GRADING = 0.2


@dataclasses.dataclass(frozen=True)
class Surface:
    """The part of a body on the positive side of its mirror planes.

    Attributes:
        mesh: That part, in coordinates relative to `center`.
        mirrors: The axes (0 to 2) that are normal to a mirror plane.
        center: The intersection of the mirror planes.
    """

    mesh: Mesh
    mirrors: tuple[int, ...] = ()
    center: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def smallest_cell(self) -> float:
        """The minimum triangle altitude, in meters."""
        triangles = self.mesh.triangles
        longest = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(1)
        return float((2 * np.linalg.norm(self.mesh.area_vectors, axis=1) / longest).min())

    def find_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each edge's two vertex indices, and the index of the edge opposite each triangle corner."""
        count = len(self.mesh.vertices)
        sides = np.sort(self.mesh.faces[:, [[1, 2], [2, 0], [0, 1]]])
        keys, edge_of = np.unique(sides @ [count, 1], return_inverse=True)
        return np.c_[np.divmod(keys, count)], edge_of.reshape(-1, 3)

    def compute_edge_lengths(self, ends: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.mesh.vertices[ends[:, 1]] - self.mesh.vertices[ends[:, 0]], axis=1)

    def is_in_mirror_plane(self, ends: np.ndarray) -> np.ndarray:
        """(edges, xyz): whether each edge lies in the mirror plane normal to each axis."""
        return ~self.mesh.vertices[ends].any(1) & np.isin(range(3), self.mirrors)

    def refine(self, cell: float) -> Surface:
        """Subdivide until two sides of each triangle are at most `cell`, and grade toward edges."""

        def select_long_edges(part: Surface, ends: np.ndarray) -> np.ndarray:
            edge_of = part.find_edges()[1]
            sides = part.compute_edge_lengths(ends)[edge_of]
            large = np.median(sides, axis=1) > cell
            return np.isin(np.arange(len(ends)), edge_of[large, sides[large].argmax(1)]) / 2

        uniform = self.bisect(np.sqrt(2) * cell)._split_edges(select_long_edges)
        # A sheet's rim has a stronger singularity than a crease, and is graded twice.
        return uniform._grade_edges(rims_only=False)._grade_edges(rims_only=True)

    def bisect(self, longest: float) -> Surface:
        """Bisect edges until none exceeds `longest`."""
        return self._split_edges(lambda part, ends: (part.compute_edge_lengths(ends) > longest) / 2)

    def cut_at_mirror_plane(self, axis: int) -> Surface:
        """Return the part on the positive side of the mirror plane normal to `axis`."""

        def locate_crossings(part: Surface, ends: np.ndarray) -> np.ndarray:
            first, second = part.mesh.vertices[ends, axis].T
            return np.divide(first, first - second, out=np.zeros(len(ends)), where=first * second < -1e-30)

        cut = self._split_edges(locate_crossings).mesh
        cut.vertices[np.abs(cut.vertices) < 1e-12 * cut.extent.max()] = 0
        half = remove_unused_vertices(cut.vertices, cut.faces[cut.triangles[..., axis].sum(1) > 0])
        return Surface(half, (*self.mirrors, axis), self.center)

    def _grade_edges(self, rims_only: bool) -> Surface:
        """Split each edge that leaves a rim or a crease, close to that end."""
        ends, edge_of = self.find_edges()
        corners, count = self.mesh.triangles, len(self.mesh.vertices)
        inward = np.cross(self.mesh.area_vectors[:, None], np.roll(corners, 1, 1) - np.roll(corners, -1, 1))
        # The directions from an edge into its triangles, images included, cancel where the surface is flat.
        bend = np.zeros((len(ends), 3))
        np.add.at(bend, edge_of, inward / np.linalg.norm(inward, axis=2, keepdims=True))
        in_plane = self.is_in_mirror_plane(ends)
        copies = 2 ** in_plane.sum(1)
        crease = copies * np.linalg.norm(bend * ~in_plane, axis=1) > 2 * np.sin(_MIN_CREASE_ANGLE / 2)
        rim = copies * np.bincount(edge_of.ravel()) == 1
        sharp = ends[rim if rims_only else crease]

        def locate_grading_splits(part: Surface, ends: np.ndarray) -> np.ndarray:
            first, second = np.isin(ends, sharp).T
            return np.where(first, _GRADING, 1 - _GRADING) * (first != second) * (ends.max(1) < count)

        return self._split_edges(locate_grading_splits)

    def _split_edges(self, locate_splits: Callable[[Surface, np.ndarray], np.ndarray]) -> Surface:
        """Split edges at the fractions returned by `locate_splits`, until it returns only zeros.

        Each triangle's longest marked edge is split first, which bounds the minimum angle (Rivara, 1984).
        """
        surface = self
        while True:
            ends, edge_of = surface.find_edges()
            fraction = locate_splits(surface, ends)
            if not fraction.any():
                return surface
            rank = np.argsort(np.argsort(surface.compute_edge_lengths(ends) * (fraction > 0), kind="stable"))
            corner = rank[edge_of].argmax(1)
            longest_edge = edge_of[np.arange(len(corner)), corner]
            is_longest_in_all = np.bincount(longest_edge, minlength=len(ends)) == np.bincount(edge_of.ravel())
            chosen = is_longest_in_all & (fraction > 0)
            vertices, faces, cut = surface.mesh.vertices, surface.mesh.faces, chosen[longest_edge]
            start, end = vertices[ends[chosen].T]
            middle = len(vertices) + chosen.cumsum()[longest_edge[cut]] - 1
            apex, left, right = np.take_along_axis(faces[cut], (corner[cut, None] + [0, 1, 2]) % 3, 1).T
            mesh = Mesh(
                np.r_[vertices, start + fraction[chosen, None] * (end - start)],
                np.r_[faces[~cut], np.c_[apex, left, middle], np.c_[apex, middle, right]],
            )
            surface = dataclasses.replace(surface, mesh=mesh)


def build_box_union(sizes: Sequence[Sequence[float]], cell: float) -> Surface:
    """Mesh one octant of a union of origin-centered boxes, on a grid graded toward their edges."""
    corners = np.array(sizes, float) / 2
    grid = [_compute_grid_lines(np.unique([0, *column]), cell) for column in corners.T]
    quads = []
    for corner, normal in itertools.product(corners, range(3)):
        u, v = (normal + 1) % 3, (normal + 2) % 3
        a, b = np.meshgrid(grid[u][grid[u] <= corner[u]], grid[v][grid[v] <= corner[v]], indexing="ij")
        face = np.roll(np.dstack([np.full(a.shape, corner[normal]), a, b]), normal, axis=2)
        cells = np.stack([face[:-1, :-1], face[1:, :-1], face[1:, 1:], face[:-1, 1:]], 2).reshape(-1, 4, 3)
        quads.append(cells[~(cells.mean(1)[:, None] < corners).all(2).any(1)])
    triangles = np.concatenate(quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    vertices, faces = np.unique(triangles, axis=0, return_inverse=True)
    return Surface(Mesh(vertices, faces.reshape(-1, 3)), (0, 1, 2))


def _compute_grid_lines(stops: np.ndarray, cell: float) -> np.ndarray:
    """Grid lines through `stops`, the first of which is a mirror plane and the rest edges."""
    lines = [stops]
    for start, end in itertools.pairwise(stops):
        narrow = [_GRADING] if start else []
        count = int(np.ceil((end - start) / cell - _GRADING * (1 + len(narrow)))) or 1
        widths = np.cumsum([*narrow, *[1] * count, _GRADING])
        lines.append(start + (end - start) * widths[:-1] / widths[-1])
    return np.sort(np.concatenate(lines))
