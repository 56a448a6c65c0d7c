import numpy as np

from radarshot.simulate import RESONANCE_BAND, bodies, body_of_revolution, body_outlines


def compute_relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


def test_interpolated_bodies_match_solving_every_frequency():
    echoes, columns = bodies(3, seed=5, elevation=[60, 0, -30]), np.arange(3, 256, 11)
    solved = body_of_revolution(body_outlines(3, seed=5), RESONANCE_BAND[columns], [60, 0, -30], density=8)
    assert list(echoes.labels) == list(solved.labels)
    assert compute_relative_error(echoes.values[:, columns], solved.values) < 0.01


def test_outlines_are_reproducible_and_within_bounds():
    many, few = body_outlines(200, seed=3), body_outlines(2, seed=3)
    assert all(np.array_equal(many[label], outline) for label, outline in few.items())
    assert not set(many) & set(body_outlines(2, seed=4))
    for radius, z in (outline.T for outline in many.values()):
        assert 0.3 <= np.ptp(z) <= 0.8
        assert radius[0] == radius[-1] == 0 < radius[1:-1].min()
        assert (np.diff(z) >= 0).all()
