"""Training and classification with Res-BiLSTM-MFCNet."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.evaluation import metrics

SMALL = {"width": 4, "image_size": 16, "noise": ()}


@pytest.mark.parametrize(
    "setting",
    [
        *({"fusion": name} for name in ("plain", "concatenation", "image", "poles")),
        *({"loss": name} for name in ("cross-entropy+triplet", "cross-entropy", "triplet", "contrastive")),
        *({"optimiser": name} for name in ("adam", "rmsprop")),
        *(
            {name: value}
            for name, value in {
                "poles": 1,
                "depth": 2,
                "noise": (10,),
                "image_size": 32,
                "distance": "euclidean",
                "guidance": "entries",
                "pole_depth": 20,
            }.items()
        ),
    ],
    ids=str,
)
def test_each_setting_changes_the_probabilities(ringing, setting):
    echoes = ringing(3, 4, 0)
    baseline, changed = (
        rs.train(echoes, "mfcnet", steps=2, **SMALL | overrides).classify(echoes)
        for overrides in ({}, setting)
    )
    assert np.abs(baseline - changed).max() > 1e-6


def test_classify_is_robust_to_delay_and_frequency_grid(ringing):
    model = rs.train(ringing(5, 20, 0)[::2], "mfcnet", steps=80, **SMALL | {"width": 8, "image_size": 32})
    frequency = np.linspace(2e7, 3e9, 200)
    tested = ringing(5, 20, 0, frequency)[1::2]
    tested = tested.replace(values=tested.values * np.exp(2j * np.pi * frequency * 7e-9))
    assert (np.array(model.base_targets)[model.classify(tested).argmax(1)] == tested.labels).mean() > 0.9


def test_add_accepts_nonuniform_frequency_grid(ringing):
    model = rs.train(ringing(2, 3, 0), "mfcnet", steps=0, **SMALL)
    echoes = ringing(3, 2, 0, np.geomspace(3e7, 2.6e9, 700))
    assert len(rs.Recognizer(model).fit(echoes[:4]).add(echoes[4:]).classes_) == 3


def test_range_profiles_are_rejected(base, ringing):
    with pytest.raises(ValueError, match="mfcnet needs complex frequency sweeps"):
        rs.train(base, "mfcnet")
    with pytest.raises(ValueError, match="mfcnet needs complex frequency sweeps"):
        rs.Recognizer(rs.train(ringing(2, 3, 0), "mfcnet", steps=0, **SMALL)).fit(base)


def test_stability_and_separability_match_closed_form():
    truth = np.array([0, 0, 1, 1])
    assert metrics.stability(np.array([[1, 0], [0.6, 0.4], [0.3, 0.7], [0.3, 0.7]]), truth) == pytest.approx(
        0.02
    )
    actual = metrics.separability(np.array([[0, 1], [0, -1], [6, 1], [6, -1]]), truth)
    assert actual == pytest.approx({"intra_class": 2, "inter_class": 6, "separability": 3})


def test_only_as_published_split_leaks_duplicates():
    shapes = rs.simulate.shapes()

    def measure_overlap(protocol):
        base, tested = rs.evaluation.split(shapes, protocol, 1)
        assert len(base) + len(tested) == 2019
        seen = {row.tobytes() for row in base.values}
        return (
            len(tested),
            np.mean([row.tobytes() in seen for row in tested.values]),
            set(base.labels) & set(tested.labels),
        )

    assert measure_overlap("as-published")[0] == 404
    assert measure_overlap("as-published")[1] > 0.7
    assert measure_overlap("aspect-blocked")[1:] == (0, set(shapes.labels) - {"sphere"})
    assert measure_overlap("unseen-targets")[1:] == (0, set())
