"""Mirror-plane detection and connectivity checks for full-wave meshes."""

import numpy as np

from radarshot.exceptions import InvalidInputError
from radarshot.simulate.fullwave.surface import Surface
from radarshot.simulate.intersections import (
    compute_triangle_distances,
    find_contacts,
    iterate_candidate_pairs,
    make_plane_distance,
)
from radarshot.simulate.mesh import Mesh

# Points within this fraction of the body's length coincide; STL keeps only seven digits.
_TOLERANCE = 1e-5


def reduce_by_symmetry(mesh: Mesh) -> Surface:
    """Halve `mesh` at each axis-aligned mirror plane of its shape, whatever its triangulation."""
    length, vertices = mesh.extent.max(), mesh.centred().vertices
    tolerance = _TOLERANCE * length
    vertices[np.abs(vertices) < tolerance] = 0
    surface = Surface(Mesh(vertices, mesh.faces), (), tuple(mesh.vertices.min(0) + mesh.extent / 2))
    fine = surface.bisect(length / 4)
    _check_connectivity(fine, tolerance)
    probes = np.r_[fine.mesh.vertices, fine.mesh.triangles.mean(1)]
    for axis, mirror in enumerate(1 - 2 * np.eye(3)):
        # A sheet that lies in the plane is its own image, and cannot be halved.
        if vertices[mesh.faces, axis].any(1).all():
            matched, _ = find_contacts(probes * mirror, fine.mesh.triangles, tolerance)
            if len(np.unique(matched)) == len(probes):
                surface = surface.cut_at_mirror_plane(axis)
    return surface


def _check_connectivity(surface: Surface, tolerance: float) -> None:
    """Reject parts that touch or intersect without shared edges, as no current would flow between them."""
    mesh, (ends, _) = surface.mesh, surface.find_edges()
    vertices, triangles = mesh.vertices, mesh.triangles
    plane_distance = make_plane_distance(triangles)
    vertex, triangle = find_contacts(vertices, triangles, tolerance / 10)
    contacts = [vertices[vertex[(mesh.faces[triangle] != vertex[:, None]).all(1)]]]
    for edge, triangle in iterate_candidate_pairs(
        vertices[ends].mean(1), triangles, surface.compute_edge_lengths(ends).max() / 2
    ):
        start, end = vertices[ends[edge].T]
        above, below = plane_distance(start, triangle), plane_distance(end, triangle)
        is_crossing = (above * below < 0) & (np.minimum(np.abs(above), np.abs(below)) > tolerance)
        hits = (
            start[is_crossing]
            + (end - start)[is_crossing] * (above[is_crossing] / (above - below)[is_crossing])[:, None]
        )
        contacts.append(
            hits[compute_triangle_distances(hits, triangles[triangle[is_crossing]]) < tolerance / 10]
        )
    if len(positions := np.concatenate(contacts)):
        location = ", ".join(f"{value:.3g}" for value in positions[0] + surface.center)
        raise InvalidInputError(
            f"Parts of the mesh touch or cross near ({location}) m without sharing edges, so no current "
            "would flow between them. Unite them in your CAD tool and export them again."
        )
