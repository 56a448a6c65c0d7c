"""Conversion of a mesh to one-sided facets for ray tracing."""

from typing import NamedTuple

import numpy as np

from radarshot.exceptions import InvalidInputError
from radarshot.simulate.mesh import Mesh, find_shells
from radarshot.simulate.optics.bvh import Bvh, build_bvh
from radarshot.simulate.optics.clipping import clip_coplanar_overlaps


class Surface(NamedTuple):
    """One-sided facets. A sheet appears twice, with opposite normals."""

    facets: np.ndarray  # (facets, 9) corner coordinates
    faces: np.ndarray  # (facets, 3) vertex indices, valid where `on_solid`
    planes: np.ndarray  # (facets, 4) unit normal, and distance from the origin
    coplanar: np.ndarray  # index of the first facet in the same plane
    on_solid: np.ndarray  # whether this is an unclipped facet of a closed shell
    lift: float  # offset of ray origins along the normal, against self-intersection
    tree: Bvh


def build_surface(mesh: Mesh) -> Surface:
    """Accept any mesh: open, inverted, or with degenerate, duplicate or overlapping triangles."""
    size = mesh.extent.max()
    mesh = Mesh(mesh.vertices, mesh.faces[np.unique(_find_first_equal_rows(np.sort(mesh.faces)))])
    vectors = mesh.area_vectors
    areas = np.linalg.norm(vectors, axis=1)
    fronts = areas > (1e-7 * size) ** 2
    if not fronts.any():
        raise InvalidInputError("Every triangle of the mesh has zero area. Export it again as a surface.")
    solid = _is_on_solid(mesh)
    backs = fronts & ~solid

    faces = np.vstack([mesh.faces[fronts], mesh.faces[backs, ::-1]])
    normals = np.vstack([vectors[fronts] / areas[fronts, None], -vectors[backs] / areas[backs, None]])
    planes = np.column_stack([normals, (normals * mesh.vertices[faces[:, 0]]).sum(1)])
    triangles, parents, is_clipped = clip_coplanar_overlaps(mesh.vertices[faces])
    facets, planes = triangles.reshape(-1, 9), planes[parents]
    coplanar = _find_first_equal_rows(np.round(planes / [1, 1, 1, size] * 1e6).astype(np.int32))
    on_solid = np.r_[solid[fronts], solid[backs]][parents] & ~is_clipped
    return Surface(facets, faces[parents], planes, coplanar, on_solid, 1e-8 * size, build_bvh(facets))


def _find_first_equal_rows(table: np.ndarray) -> np.ndarray:
    """Return, for each row, the index of the first equal row."""
    rows = table.view(f"V{table[0].nbytes}").ravel()
    _, first, group = np.unique(rows, return_index=True, return_inverse=True)
    return first[group]


def _is_on_solid(mesh: Mesh) -> np.ndarray:
    """Return which faces are on a closed shell with outward normals. Others are lit from both sides."""
    shell, closed = find_shells(mesh)
    volume = np.bincount(shell, (mesh.area_vectors * mesh.triangles[:, 0]).sum(1))
    return (volume[shell] > 0) & closed
