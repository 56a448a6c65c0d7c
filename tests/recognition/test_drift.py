import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.noise import add_noise
from radarshot.recognition.drift import Sample, detect_drift
from radarshot.recognition.drift_monitor import DriftMonitor


def run_trial(seed, shots, proportions, offset=0.0):
    """Test Gaussian classes with a shared, anisotropic covariance."""
    rng = np.random.default_rng(seed)
    means, scales = rng.normal(size=(4, 60)), np.geomspace(1, 0.1, 60)
    classes = np.repeat(np.arange(4), shots), rng.choice(4, 50, p=proportions)
    examples, echoes = (means[part] + scales * rng.normal(size=(len(part), 60)) for part in classes)
    echoes += offset * rng.normal(size=60)
    reference, sample = (Sample({"x": part}, np.ones((len(part), 8))) for part in (examples, echoes))
    return detect_drift(reference, classes[0], sample).detected


@pytest.mark.parametrize("shots", [1, 5, 20])
@pytest.mark.parametrize("proportions", [[0.25] * 4, [0.7, 0.1, 0.2, 0], [1, 0, 0, 0]])
def test_false_alarm_rate_is_at_most_five_percent_in_any_proportions(shots, proportions):
    assert np.mean([run_trial(seed, shots, proportions) for seed in range(120)]) <= 0.05


def test_offset_smaller_than_the_class_spread_is_detected():
    assert np.mean([run_trial(seed, 5, [0.25] * 4, offset=0.2) for seed in range(40)]) >= 0.9


@pytest.fixture(scope="module")
def recognizer(split):
    return rs.Recognizer().fit(split[0])


def test_frames_of_one_view_are_no_drift(recognizer, split):
    rng = np.random.default_rng(0)
    bursts = [add_noise(np.tile(echo, (50, 1)), 50, rng) for echo in split[1].values[::10]]
    assert sum(recognizer.check_drift(burst).detected for burst in bursts) <= 1


def test_summary_names_the_change_and_the_next_step(recognizer, split):
    noisy = add_noise(split[1].values, 5, np.random.default_rng(0))
    text = str(recognizer.check_drift(noisy))
    assert "noise and clutter floor is" in text and "dB higher" in text and "adapt" in text
    assert "later" in str(recognizer.check_drift(np.roll(split[1].values, 40, axis=1)))
    assert str(recognizer.check_drift(split[1])) == "Drift: not detected in 100 echoes"


@pytest.mark.parametrize("count", [0, 7])
def test_too_few_echoes_are_reported_as_not_tested(recognizer, split, count):
    drift = recognizer.check_drift(split[1][:count])
    assert not drift.detected
    assert "not tested" in str(drift)


def test_monitor_reports_a_change_in_a_stream_once(recognizer, split):
    rng, monitor = np.random.default_rng(0), DriftMonitor(recognizer.gallery_)
    clean = split[1][rng.permutation(100)]
    noisy = clean.replace(values=add_noise(clean.values, 5, rng))
    reports = [monitor.add(part[row : row + 10]) for part in (clean, noisy) for row in range(0, 100, 10)]
    assert [index for index, report in enumerate(reports) if report] == [14]
    assert monitor.flush() is None
