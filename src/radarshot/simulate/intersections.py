"""Proximity queries between points and triangles, the latter of shape (triangles, corner, xyz)."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import KDTree
from trimesh.triangles import closest_point

from radarshot.simulate.mesh_files import compute_unit_normals

_BATCH_SIZE = 256


def make_plane_distance(triangles: np.ndarray) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function from (points, triangle indices) to signed distances from those planes."""
    normals = compute_unit_normals(triangles)
    offsets = (normals * triangles[:, 0]).sum(1)
    return lambda points, triangle: np.einsum("nc,nc->n", points, normals[triangle]) - offsets[triangle]


def find_contacts(points: np.ndarray, triangles: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the (point, triangle) index pairs within `tolerance` of each other, shape (2, pairs)."""
    plane_distance, found = make_plane_distance(triangles), []
    for pairs in iterate_candidate_pairs(points, triangles, tolerance):
        in_plane = pairs[:, np.abs(plane_distance(points[pairs[0]], pairs[1])) < tolerance]
        found.append(
            in_plane[:, compute_triangle_distances(points[in_plane[0]], triangles[in_plane[1]]) < tolerance]
        )
    return np.hstack(found)


def iterate_candidate_pairs(points: np.ndarray, triangles: np.ndarray, margin: float) -> Iterator[np.ndarray]:
    """Yield batches (2, pairs) of points within `margin` of a triangle's bounding sphere."""
    tree, centers = KDTree(points), triangles.mean(1)
    radii = np.linalg.norm(triangles - centers[:, None], axis=2).max(1)
    for batch in np.array_split(np.arange(len(triangles)), len(triangles) // _BATCH_SIZE + 1):
        found = tree.query_ball_point(centers[batch], radii[batch] + margin)
        yield np.array([np.concatenate(found), batch.repeat([len(points) for points in found])], int)


def compute_triangle_distances(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the distance from each point to the corresponding triangle."""
    if not len(points):
        return np.zeros(0)
    # trimesh's tolerances are absolute, so each triangle is brought to unit size.
    size = np.ptp(triangles, axis=1).max(1)
    nearest = closest_point((triangles - points[:, None]) / size[:, None, None], np.zeros_like(points))
    return np.linalg.norm(nearest, axis=1) * size
