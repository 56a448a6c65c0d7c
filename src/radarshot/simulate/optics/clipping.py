"""Removal of the overlap between coplanar triangles, which physical optics would integrate twice."""

import numpy as np

from radarshot.simulate.intersections import iterate_candidate_pairs
from radarshot.simulate.mesh_files import compute_area_vectors, compute_unit_normals

# Points within this fraction of the body's length coincide; STL keeps only seven digits.
_TOLERANCE = 1e-6
# Quantization of plane coefficients. It is irrational, so that no round value falls on a bin boundary.
_PLANE_STEP = np.pi / 1000


def clip_coplanar_overlaps(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Subtract from each triangle the larger triangles that lie in its plane and face the same way.

    Args:
        triangles: Shape (triangles, corner, xyz), all of nonzero area.

    Returns:
        Triangles that cover the same surface once, the input index of each, and whether it was clipped.
    """
    size = np.ptp(triangles, axis=(0, 1)).max()
    tolerance = _TOLERANCE * size
    covering, covered = _find_overlaps(triangles, size)
    is_clipped = np.isin(np.arange(len(triangles)), covered)
    pieces, parents = triangles[is_clipped], np.flatnonzero(is_clipped)
    # Each iteration subtracts one covering triangle from all pieces of each covered triangle.
    while len(covered):
        cutter_of, first = np.full(len(triangles), -1), np.unique(covered, return_index=True)[1]
        cutter_of[covered[first]] = covering[first]
        covering, covered = np.delete(covering, first), np.delete(covered, first)
        cutters = triangles[cutter_of[parents]]
        is_cut = (cutter_of[parents] >= 0) & _are_overlapping(cutters, pieces, tolerance)
        remainder, rows = _subtract(pieces[is_cut], cutters[is_cut], tolerance)
        pieces, parents = np.r_[pieces[~is_cut], remainder], np.r_[parents[~is_cut], parents[is_cut][rows]]
    parents = np.r_[np.flatnonzero(~is_clipped), parents]
    return np.r_[triangles[~is_clipped], pieces], parents, is_clipped[parents]


def _find_overlaps(triangles: np.ndarray, size: float) -> np.ndarray:
    """Return the (larger, smaller) index pairs of overlapping coplanar triangles, shape (2, pairs)."""
    normals, centers = compute_unit_normals(triangles), triangles.mean(1, keepdims=True)
    planes = np.c_[normals, (normals * (centers[:, 0] - centers[0])).sum(1) / size]
    keys = np.ravel_multi_index(np.rint(planes.T / _PLANE_STEP).astype(int) + 1000, [2001] * 4)
    rank = np.linalg.norm(triangles - centers, axis=2).max(1).argsort().argsort()
    # The center of a smaller triangle that overlaps lies within twice the radius of the larger one.
    # A fourth coordinate keeps the planes apart in the neighbor search.
    plane_coordinate = 10 * size * np.unique(keys, return_inverse=True)[1]
    doubled = np.dstack([2 * triangles - centers, plane_coordinate[:, None].repeat(3, 1)])
    edge_normals, candidates = _compute_edge_normals(triangles), []
    for pairs in iterate_candidate_pairs(doubled.mean(1), doubled, 0):
        smaller, larger = pairs[:, rank[pairs[0]] < rank[pairs[1]]]
        # Half of the separating axis test discards most neighbors, and bounds the memory.
        distances = _compute_edge_distances(triangles[larger], edge_normals[larger], triangles[smaller])
        candidates.append(np.array([larger, smaller])[:, distances.max(2).min(1) > _TOLERANCE * size])
    larger, smaller = pairs = np.hstack(candidates)
    heights = np.matvec(triangles[smaller] - centers[larger], normals[larger])
    is_coplanar = np.abs(heights).max(1) < _TOLERANCE * size
    return pairs[:, is_coplanar & _are_overlapping(triangles[larger], triangles[smaller], _TOLERANCE * size)]


def _compute_edge_normals(triangles: np.ndarray) -> np.ndarray:
    """Return the inward unit normals of the edges, in each triangle's plane, shape (triangles, edge, xyz)."""
    inward = np.cross(compute_unit_normals(triangles)[:, None], np.roll(triangles, -1, 1) - triangles)
    return inward / np.linalg.norm(inward, axis=2, keepdims=True)


def _compute_edge_distances(
    triangles: np.ndarray, edge_normals: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return the inward distances of `points` (n, p, xyz) from each triangle's edges, shape (n, edge, p)."""
    return edge_normals @ points.mT - np.vecdot(edge_normals, triangles)[..., None]


def _are_overlapping(first: np.ndarray, second: np.ndarray, tolerance: float) -> np.ndarray:
    """Apply the separating axis test to pairs of coplanar triangles. Touching is not overlapping."""
    distances = [
        _compute_edge_distances(a, _compute_edge_normals(a), b) for a, b in ((first, second), (second, first))
    ]
    return np.hstack(distances).max(2).min(1) > tolerance


def _subtract(triangles: np.ndarray, cutters: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate each triangle minus its cutter. Also return the input row of each resulting triangle."""
    rows, outside, outside_rows = np.arange(len(triangles)), [], []
    edge_normals = _compute_edge_normals(cutters)
    for edge in range(3):
        distances = _compute_edge_distances(cutters[rows], edge_normals[rows], triangles)[:, edge]
        is_inside = distances > 0
        # Rotate the corners so that corner a is alone on its side of the edge, if the edge crosses.
        lone_corner = (is_inside != (is_inside.sum(1, keepdims=True) > 1)).argmax(1)
        order = np.arange(len(rows)), (lone_corner + np.arange(3)[:, None]) % 3
        (a, b, c), distances, is_inside = triangles[order], distances[order], is_inside[order]
        is_crossed, difference = is_inside[0] != is_inside[1], distances[0] - distances[1:]
        s, t = np.divide(distances[0], difference, out=np.ones_like(difference), where=is_crossed)[..., None]
        p, q = a + s * (b - a), a + t * (c - a)
        triangles = np.concatenate([np.stack(corners, 1) for corners in ((a, p, q), (p, b, c), (p, c, q))])
        rows, is_inside = np.tile(rows, 3), is_inside.ravel()
        has_area = np.linalg.norm(compute_area_vectors(triangles), axis=1) > tolerance**2
        outside.append(triangles[has_area & ~is_inside])
        outside_rows.append(rows[has_area & ~is_inside])
        triangles, rows = triangles[has_area & is_inside], rows[has_area & is_inside]
    return np.concatenate(outside), np.concatenate(outside_rows)
