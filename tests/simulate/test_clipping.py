import numpy as np
import pytest
import trimesh

from radarshot.simulate.mesh_files import compute_area_vectors
from radarshot.simulate.optics.clipping import clip_coplanar_overlaps


def count_covering_triangles(triangles, points):
    """Count by barycentric coordinates in the xy-plane."""
    matrices = np.dstack([triangles[..., :2], np.ones((len(triangles), 3))]).mT
    return (np.linalg.solve(matrices, np.c_[points, np.ones(len(points))].T) > 0).all(1).sum(0)


@pytest.mark.parametrize("seed", range(10))
def test_random_coplanar_triangles_cover_their_union_once(seed):
    rng = np.random.default_rng(seed)
    # Corners on a coarse grid make shared vertices and collinear edges common.
    triangles = rng.integers(0, 5 if seed % 2 else 1000, (12, 3, 3)) * [1.0, 1.0, 0.0]
    signed_areas = compute_area_vectors(triangles)[:, 2]
    triangles = np.r_[triangles[signed_areas > 0], triangles[signed_areas < 0, ::-1]]
    points, rotation = rng.uniform(0, triangles.max(), (2000, 2)), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    pieces, _, _ = clip_coplanar_overlaps(triangles @ rotation)
    pieces = pieces @ rotation.T
    expected = count_covering_triangles(triangles, points) > 0
    np.testing.assert_array_equal(count_covering_triangles(pieces, points), expected)
    assert (compute_area_vectors(pieces)[:, 2] > 0).all()


@pytest.mark.parametrize("solid", [trimesh.creation.box().subdivide(), trimesh.creation.cylinder(1, 2)])
def test_adjacent_triangles_are_unchanged(solid):
    pieces, parents, is_clipped = clip_coplanar_overlaps(solid.triangles)
    np.testing.assert_array_equal(pieces, solid.triangles)
    assert parents.tolist() == list(range(len(pieces)))
    assert not is_clipped.any()
