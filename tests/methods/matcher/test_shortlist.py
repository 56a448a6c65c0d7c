"""The shortlist of a large support, against the exhaustive comparison."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.methods.matcher import scorer
from radarshot.simulate.scenes import point_targets


@pytest.mark.parametrize(("class_count", "views", "max_shift"), [(4, 300, 0), (4, 300, 20), (200, 6, 0)])
def test_decisions_equal_those_of_the_exhaustive_search(class_count, views, max_shift, monkeypatch):
    rng, echoes = np.random.default_rng(0), point_targets(class_count, views, seed=3)
    shifts = rng.integers(-max_shift, max_shift + 1, len(echoes))
    echoes = echoes.replace(values=np.array(list(map(np.roll, echoes.values, shifts, strict=True))))
    is_query = np.arange(len(echoes)) % 6 == 2
    recognizer, with_aspects = rs.Recognizer().fit(echoes[~is_query]), echoes[is_query]
    queries, expected_with_aspects = with_aspects.replace(azimuth=None), recognizer.identify(with_aspects[:9])
    expected, distances = recognizer.identify(queries), recognizer.gallery_.scorer.distances(queries[:3])

    monkeypatch.setattr(scorer, "_MAX_EXHAUSTIVE_COUNT", 500)
    actual = recognizer.identify(queries)
    assert [answer.novelty for answer in actual] != [answer.novelty for answer in expected]
    assert np.mean([a.label == b.label for a, b in zip(actual, expected, strict=True)]) >= 0.99
    assert recognizer.identify(queries[7:8])[0].novelty == pytest.approx(actual[7].novelty, rel=1e-2)
    assert recognizer.identify(with_aspects[:9]) == expected_with_aspects
    np.testing.assert_array_equal(recognizer.gallery_.scorer.distances(queries[:3]), distances)
