"""No public way of combining two sets of echoes accepts different input specifications."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radarshot as rs
from radarshot.dsp.calibration import calibrate
from radarshot.exceptions import InputMismatchError
from radarshot.testing import example_echoes

NAMES = ("rx1", "rx2", "rx3")
FRAMES = example_echoes(3, 6, domain="fmcw", channels=3).replace(
    cell_size=0.05,
    range_start=0.2,
    channel_names=NAMES,
    polarization="HH",
    sensor={"chirp_slope": 30e12, "receiver_gain": 30},
)
BACKGROUNDS = [example_echoes(1, 2, domain="fmcw", channels=3, seed=seed) for seed in (7, 8)]

# Each change of the specification, with the words that the error must contain.
CHANGES = {
    "domain": (lambda echoes: echoes.replace(domain="time"), "time|impulse"),
    "channel count": (lambda echoes: echoes.replace(values=echoes.values[:, :2]), "2 channels"),
    "channel name": (lambda echoes: echoes.replace(channel_names=("rx1", "rx2", "rx4")), "rx4"),
    "sample count": (lambda echoes: echoes.replace(values=echoes.values[..., :60]), "60 samples"),
    "cell size": (lambda echoes: echoes.replace(cell_size=0.06), "0.06 m"),
    "range start": (lambda echoes: echoes.replace(range_start=0.5), "range start.*0.5 m"),
    "gain mode": (lambda echoes: echoes.replace(gain="ignore"), "ignore"),
    "polarization": (lambda echoes: echoes.replace(polarization="VV"), "VV"),
    "chirp": (lambda echoes: echoes.replace(sensor={"chirp_slope": 60e12}), "chirp_slope"),
    "receiver gain": (lambda echoes: echoes.replace(sensor={"receiver_gain": 24}), "receiver_gain.*24"),
    "background": (lambda echoes: calibrate(echoes, background=BACKGROUNDS[0]), "background-subtracted"),
    "gate": (lambda echoes: calibrate(echoes, gate=(0.3, 1.2)), "gated"),
    "slow time": (lambda echoes: echoes.replace(values=echoes.values[:, :, None].repeat(4, 2)), "clips"),
}


def load_directory(expected, actual, directory):
    for name, echoes in (("a.h5", expected), ("b.h5", actual)):
        rs.save(echoes, Path(directory, name))
    return rs.load(directory)


def fit_template(echoes, **options):
    return rs.Recognizer("template").fit(echoes, **options)


COMBINATIONS = {
    "concatenate": lambda expected, actual, _: rs.Echoes.concatenate([expected, actual]),
    "concatenate reversed": lambda expected, actual, _: rs.Echoes.concatenate([actual, expected]),
    "directory": load_directory,
    "identify": lambda expected, actual, _: fit_template(expected).identify(actual),
    "predict": lambda expected, actual, _: fit_template(expected).predict(actual),
    "add": lambda expected, actual, _: fit_template(expected).add(actual),
    "unlabeled": lambda expected, actual, _: fit_template(expected, unlabeled=actual),
    "suggest": lambda expected, actual, _: rs.suggest(actual, 1, expected, model="template"),
    "evaluate": lambda expected, actual, _: rs.evaluate(
        actual, "template", support=expected, shots=1, episodes=1, keep_apart="nothing"
    ),
}


def test_evaluate_reports_a_cross_polarization_protocol():
    """`evaluate` exists to measure the cost of such a mismatch, so it runs and says so."""
    evaluation = COMBINATIONS["evaluate"](FRAMES[::2], FRAMES[1::2].replace(polarization="VV"), None)
    assert any("VV" in caution and "HH" in caution for caution in evaluation.protocol.cautions)


@pytest.mark.parametrize(
    ("change", "combination"),
    [pair for pair in itertools.product(CHANGES, COMBINATIONS) if pair != ("polarization", "evaluate")],
)
def test_a_different_specification_is_rejected_by_name(change, combination, tmp_path):
    apply_change, message = CHANGES[change]
    with pytest.raises(ValueError, match=message):
        COMBINATIONS[combination](FRAMES[::2], apply_change(FRAMES[1::2]), tmp_path)


@given(st.permutations(range(3)), st.booleans())
def test_channel_order_changes_no_answer(order, has_background):
    raw = FRAMES[1::2]
    permuted = raw.replace(values=raw.values[:, order], channel_names=[NAMES[i].upper() for i in order])
    support = calibrate(FRAMES[::2], background=BACKGROUNDS[0]) if has_background else FRAMES[::2]
    recognizer = fit_template(support)
    np.testing.assert_array_equal(recognizer.predict_proba(permuted), recognizer.predict_proba(raw))
    np.testing.assert_array_equal(rs.Echoes.concatenate([raw, permuted]).values[len(raw) :], raw.values)


def test_a_joint_polarization_names_the_channels():
    echoes = example_echoes(channels=2).replace(polarization="HH+VV")
    swapped = echoes.replace(values=echoes.values[:, ::-1], polarization="VV+HH")
    joined = rs.Echoes.concatenate([echoes, swapped])
    np.testing.assert_array_equal(joined.values[len(echoes) :], echoes.values)
    assert set(joined.polarization) == {"HH+VV"}


def test_one_echo_of_another_polarization_is_rejected():
    with pytest.raises(InputMismatchError, match="HH, VV"):
        fit_template(FRAMES).identify(FRAMES[:3].replace(polarization=["HH", "HH", "VV"]))


@pytest.mark.parametrize("change", ["channel name", "range start", "chirp"])
def test_a_set_without_metadata_does_not_hide_a_conflict(change):
    bare = rs.Echoes(FRAMES.values, FRAMES.labels, domain="fmcw", cell_size=0.05)
    assert rs.Echoes.concatenate([bare, FRAMES]).spec == FRAMES.spec
    with pytest.raises(InputMismatchError, match=CHANGES[change][1]):
        rs.Echoes.concatenate([bare, FRAMES, CHANGES[change][0](FRAMES)])


def test_level_and_absolute_range_count_only_with_the_gain_kept():
    near = example_echoes().replace(cell_size=0.3, range_start=9000, sensor={"receiver_gain": 30})
    far = near.replace(range_start=12000, sensor={"receiver_gain": 40})
    assert rs.Echoes.concatenate([near, far]).range_start is None
    assert fit_template(near).score(far) == 1


def test_each_example_keeps_its_own_background(tmp_path):
    is_first = FRAMES.labels == FRAMES.labels[0]
    first = calibrate(FRAMES[is_first], background=BACKGROUNDS[0])
    second = calibrate(FRAMES[~is_first], background=BACKGROUNDS[1])
    fit_template(first).add(second).save(tmp_path / "targets")
    recognizer = rs.Recognizer.load(tmp_path / "targets")
    assert recognizer.score(second) == 1
    with pytest.raises(InputMismatchError, match="2 different backgrounds"):
        recognizer.identify(FRAMES)
    recognizer.remove(FRAMES.labels[0])
    np.testing.assert_allclose(recognizer.predict_proba(FRAMES[~is_first]), recognizer.predict_proba(second))


def test_another_range_gate_is_rejected():
    with pytest.raises(InputMismatchError, match="range gate"):
        fit_template(calibrate(FRAMES, gate=(0.3, 1.2))).identify(calibrate(FRAMES, gate=(0.6, 1.5)))


def test_clips_of_different_lengths_are_padded():
    short, long = (rs.Echoes(np.ones((2, 1, length, 5)), pulses_per_frame=4) for length in (8, 12))
    joined = rs.Echoes.concatenate([short, long])
    assert joined.pulse_counts.tolist() == [8, 8, 12, 12]
    assert joined.values.sum((1, 2, 3)).tolist() == [40, 40, 60, 60]
    with pytest.raises(InputMismatchError, match="pulses_per_frame"):
        rs.Echoes.concatenate([short, long.replace(pulses_per_frame=6)])


def test_the_specification_survives_both_file_types(tmp_path):
    rs.save(FRAMES, tmp_path / "echoes.h5")
    fit_template(FRAMES).save(tmp_path / "targets")
    assert rs.load(tmp_path / "echoes.h5").spec == FRAMES.spec
    assert rs.Recognizer.load(tmp_path / "targets").gallery_.support.spec == FRAMES.spec
