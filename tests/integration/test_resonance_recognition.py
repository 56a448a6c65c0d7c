import numpy as np
import pytest

import radarshot as rs


@pytest.fixture(scope="module")
def shapes():
    return rs.simulate.shapes()


@pytest.mark.parametrize("model", ["matcher", "template"])
def test_other_frequency_grids_are_resampled_or_rejected(ringing, model):
    support = ringing(4, 6, 0)
    recognizer = rs.Recognizer(model).fit(support[::2])
    expected = recognizer.predict_proba(support)
    for frequency in (np.linspace(1e7, 3e9, 301), np.geomspace(3e7, 2.6e9, 700)):
        np.testing.assert_allclose(recognizer.predict_proba(ringing(4, 6, 0, frequency)), expected, atol=0.01)
    with pytest.raises(ValueError, match="Sweep that band"):
        recognizer.predict(ringing(4, 6, 0, np.linspace(1e9, 3e9, 100)))
    with pytest.raises(ValueError, match="too coarsely"):
        recognizer.predict(ringing(4, 6, 0, np.linspace(4e7, 2.56e9, 7)))


def test_bandwidth_selects_the_weights_unless_overridden(ringing, split, tmp_path):
    def uses_resonance_weights(model, echoes):
        rs.Recognizer(model).fit(echoes).save(tmp_path / "targets")
        return rs.Recognizer.load(tmp_path / "targets").model.resonance

    wide, narrow = ringing(3, 2, 0), ringing(3, 2, 0, np.linspace(1e9, 1.5e9, 64))
    assert [uses_resonance_weights("matcher", wide), uses_resonance_weights("matcher", narrow)] == [
        True,
        False,
    ]
    assert [
        uses_resonance_weights("matcher:domain=profiles", wide),
        uses_resonance_weights("matcher:domain=resonance", narrow),
    ] == [
        False,
        True,
    ]
    with pytest.raises(ValueError, match="needs complex frequency sweeps"):
        uses_resonance_weights("matcher:domain=resonance", split[0])


@pytest.mark.parametrize("columns", [slice(None), slice(3, 160, 4), slice(40, None)])
def test_matcher_outperforms_template_on_any_band(shapes, columns):
    echoes = shapes.replace(values=shapes.values[:, columns], frequency=shapes.frequency[columns])
    row = rs.evaluate(echoes, ways=5, shots=1, episodes=25, snr=30, queries=5).rows()[0]
    assert row["gain"] > row["gain_interval"]


def test_offset_frequencies_do_not_select_resonance_weights(split, ringing):
    offsets = rs.Echoes(np.fft.fft(split[0].values), split[0].labels, frequency=5e6 * np.arange(128))
    assert not rs.Recognizer().fit(offsets).gallery_.model.resonance
    assert rs.Recognizer().fit(ringing(3, 2, 0, np.arange(64) * 4e7)).gallery_.model.resonance
