"""Triangle meshes of perfectly conducting bodies, and their repair."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from radarshot.exceptions import (
    AmbiguousInputError,
    InvalidInputError,
    InvalidParameterError,
    Option,
    RadarshotError,
)
from radarshot.persistence.atomic import PathLike
from radarshot.simulate.mesh_files import compute_area_vectors, compute_unit_normals, read_mesh
from radarshot.utils.limits import MAX_TRIANGLES, check_limit

METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}

# In meters. A body outside this interval was probably saved in another unit.
_PLAUSIBLE_LENGTH = (0.005, 90.0)
# Vertices within this fraction of the body's length are merged; STL keeps only seven digits.
_WELD_TOLERANCE = 1e-6
# A small irrational tilt of a reference normal, so that no face is exactly perpendicular to it.
_TILT = np.sqrt([2, 3, 5]) / 100


class Mesh:
    """The triangulated surface of a perfect conductor. The phase reference is the origin.

    Args:
        vertices: Shape (vertices, 3), in meters.
        faces: Vertex indices, shape (triangles, 3), counterclockwise as seen from outside.

    Raises:
        InvalidInputError: A shape is wrong, a vertex is not finite, or an index is out of range.

    Example:
        >>> Mesh([[0, 0, 0], [2, 0, 0], [0, 1, 0]], [[0, 1, 2]]).extent
        array([2., 1., 0.])
    """

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:
        self.vertices = np.ascontiguousarray(vertices, dtype=np.float64)
        self.faces = np.ascontiguousarray(faces, dtype=np.int64)
        if self.vertices.shape[1:] != (3,) or self.faces.shape[1:] != (3,) or not len(self.faces):
            raise InvalidInputError(
                "A mesh needs vertices of shape (n, 3) and faces of shape (m, 3) with m ≥ 1, not "
                f"{self.vertices.shape} and {self.faces.shape}."
            )
        check_limit(len(self.faces), MAX_TRIANGLES, "triangles", "Decimate the mesh.")
        if not np.isfinite(self.vertices).all():
            raise InvalidInputError("A vertex holds NaN or infinity. Repair the mesh.")
        if self.faces.min() < 0 or self.faces.max() >= len(self.vertices):
            raise InvalidInputError(
                f"Vertex indices must be from 0 to {len(self.vertices) - 1}, but faces has "
                f"{self.faces.min()} to {self.faces.max()}."
            )

    def __repr__(self) -> str:
        return f"<Mesh: {len(self.faces):,} triangles, {' × '.join(f'{s:.3g}' for s in self.extent)} m>"

    @property
    def triangles(self) -> np.ndarray:
        """Corner coordinates, shape (triangles, corner, xyz)."""
        return self.vertices[self.faces]

    @property
    def area_vectors(self) -> np.ndarray:
        """The outward normal of each triangle, times its area."""
        return compute_area_vectors(self.triangles)

    @property
    def extent(self) -> np.ndarray:
        """Side lengths of the axis-aligned bounding box, in meters."""
        return np.ptp(self.vertices, axis=0)

    def moved(self, offset: ArrayLike) -> Mesh:
        """Return the mesh translated by `offset`, (x, y, z) in meters."""
        return Mesh(self.vertices + np.asarray(offset), self.faces)

    def centred(self) -> Mesh:
        """Return the mesh with the center of its bounding box at the origin."""
        return self.moved(-self.vertices.min(0) - self.extent / 2)

    def transformed(self, matrix: ArrayLike) -> Mesh:
        """Return the mesh under the 3 × 3 linear map `matrix`, with its normals still outward."""
        linear = np.asarray(matrix, dtype=float)
        return Mesh(self.vertices @ linear.T, self.faces[:, :: -1 if np.linalg.det(linear) < 0 else 1])

    def repaired(self) -> Mesh:
        """Return the mesh with vertices welded, degenerate and duplicate triangles removed, and normals
        outward.
        """
        import trimesh

        tolerance = _WELD_TOLERANCE * (self.extent.max() or 1.0)
        mesh = _weld_vertices(self, tolerance)
        faces = mesh.faces[np.linalg.norm(mesh.area_vectors, axis=1) > tolerance**2]
        if not len(faces):
            raise InvalidInputError("Every triangle of the mesh has zero area. Export it again as a surface.")
        faces = _remove_back_faces(Mesh(mesh.vertices, faces))
        _, distinct = np.unique(np.sort(faces), axis=0, return_index=True)
        mesh = remove_unused_vertices(mesh.vertices, faces[np.sort(distinct)])
        shells = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
        with np.errstate(divide="ignore", invalid="ignore"):  # A sheet has no volume, so no center of mass.
            trimesh.repair.fix_normals(shells, multibody=True)
        return Mesh(shells.vertices, shells.faces)

    @staticmethod
    def join(parts: Iterable[Mesh]) -> Mesh:
        """Concatenate `parts` into one mesh. This is no Boolean union: overlapping surfaces intersect."""
        meshes = list(parts)
        starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
        return Mesh(
            np.concatenate([mesh.vertices for mesh in meshes]),
            np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]),
        )


def load_mesh(path: PathLike, units: str | None = None) -> Mesh:
    """Read and repair an STL, OBJ or PLY file, keeping its origin.

    Args:
        path: The file.
        units: "m", "cm", "mm", "in" or "ft". These formats store no unit. By default, meters are assumed.

    Returns:
        The repaired mesh, in meters.

    Raises:
        AmbiguousInputError: `units` is omitted, and the body would be under 5 mm or over 90 m long.
        FileFormatError: The file is not a readable mesh.
        InputNotFoundError: `path` does not exist.
    """
    if units is not None and units not in METERS_PER_UNIT:
        raise InvalidParameterError(
            t"Unknown units {units!r}. Set {Option('units')} to one of {', '.join(METERS_PER_UNIT)}."
        )
    try:
        mesh = Mesh(*read_mesh(Path(path)))
        mesh = remove_unused_vertices(
            mesh.vertices, mesh.faces
        )  # Unused vertices must not count toward the length.
        length = mesh.extent.max()
        if units is None and length and not _PLAUSIBLE_LENGTH[0] <= length <= _PLAUSIBLE_LENGTH[1]:
            raise AmbiguousInputError(
                t"The body is {length:g} units long, which is unlikely to be meters. Set {Option('units')} "
                t"to one of {', '.join(METERS_PER_UNIT)}."
            )
        return mesh.transformed(np.eye(3) * METERS_PER_UNIT[units or "m"]).repaired()
    except RadarshotError as error:
        raise error.with_prefix(path) from None


def remove_unused_vertices(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Return the mesh of `faces`, without unreferenced vertices."""
    used, renumbered = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], renumbered.reshape(-1, 3))


def to_labeled_meshes(meshes: Mesh | Mapping[str, Mesh]) -> dict[str, Mesh]:
    """Validate a solver's `meshes` argument. A single mesh gets a label for error messages."""
    bodies = dict(meshes) if isinstance(meshes, Mapping) else {"the mesh": meshes}
    if not bodies or not all(isinstance(body, Mesh) for body in bodies.values()):
        raise InvalidInputError(
            "Give a Mesh, from load_mesh(path) or Mesh(vertices, faces), or a dict of one or more by "
            f"label; got {type(meshes).__name__}."
        )
    return bodies


def find_shells(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return, per face, the index of its vertex-connected component and whether that is closed."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    edges = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(mesh.vertices),) * 2).tocsr()
    _, shell_of_vertex = connected_components(edges, directed=False)
    shell = shell_of_vertex[mesh.faces[:, 0]]
    open_shells = shell_of_vertex[(edges - edges.T).nonzero()[0]]
    return shell, ~np.isin(shell, open_shells)


def _weld_vertices(mesh: Mesh, tolerance: float) -> Mesh:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    grid = np.round(mesh.vertices / tolerance).astype(np.int64)
    _, first, cell = np.unique(grid, axis=0, return_index=True, return_inverse=True)
    vertices = mesh.vertices[first]
    # Quantization can separate two close vertices, so also merge across grid cells.
    close = KDTree(vertices).query_pairs(tolerance, output_type="ndarray")
    links = coo_array((np.ones(len(close)), tuple(close.T)), shape=(len(vertices),) * 2)
    _, group = connected_components(links, directed=False)
    return Mesh(vertices[np.unique(group, return_index=True)[1]], group[cell.reshape(-1)][mesh.faces])


def _remove_back_faces(mesh: Mesh) -> np.ndarray:
    """Return the faces, with each double-sided sheet reduced to one side."""
    shell, closed = find_shells(mesh)
    _, first, shell = np.unique(shell, return_index=True, return_inverse=True)
    areas, normals = np.linalg.norm(mesh.area_vectors, axis=1), compute_unit_normals(mesh.triangles)
    side = np.sign((normals * (normals[first[shell]] + _TILT)).sum(1))
    # Two sides of the same surface have equal area moments, whatever their triangulations.
    corners = mesh.centred().triangles / mesh.extent.max()
    midpoints = (corners + np.roll(corners, 1, axis=1)) / 2
    moments = np.c_[midpoints.mean(1), (midpoints**2).mean(1)].T
    mismatch = np.max([np.abs(np.bincount(shell, side * areas * moment)) for moment in moments], axis=0)
    two_sided = closed & (mismatch < _WELD_TOLERANCE / 10 * np.bincount(shell, areas))[shell]
    return mesh.faces[(side > 0) | ~two_sided]
