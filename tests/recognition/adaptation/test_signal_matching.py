import re

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

import radarshot as rs
from radarshot.dsp.noise import add_noise
from radarshot.recognition.adaptation.signal_matching import match_signals


def fit_match(support, pool):
    gallery = rs.Recognizer().fit(support).gallery_
    return match_signals(support, gallery.class_indices, pool, gallery.scorer.extract_groups)


def test_range_offset_resolution_and_noise_are_recovered(split):
    support, pool = split
    blurred = np.sqrt(gaussian_filter1d(np.roll(pool.values, 9, 1) ** 2, 1.2, mode="wrap"))
    match = fit_match(support, pool.replace(values=add_noise(blurred, 10, np.random.default_rng(0))))
    shift, blur, clutter_db = map(float, re.findall(r"[-+]?[\d.]+", match.description))
    assert (shift, blur, clutter_db) == (pytest.approx(9, abs=1), 1.2, pytest.approx(-10, abs=1))


def test_range_offset_of_sweeps_is_a_phase_ramp(split):
    rng, frequency = np.random.default_rng(0), np.linspace(9e9, 9.5e9, 128)
    support, pool = (
        part.replace(
            values=np.fft.fft(np.roll(part.values * np.exp(2j * np.pi * rng.random(part.shape)), shift, 1)),
            frequency=frequency,
            cell_size=None,
        )
        for part, shift in zip(split, (50, 70), strict=True)
    )
    match = fit_match(support, pool.replace(values=add_noise(pool.values, 10, rng)))
    peaks = [np.abs(np.fft.ifft(part.values)).argmax(1) for part in (support, match.examples)]
    assert np.median(peaks[1] - peaks[0]) == pytest.approx(20, abs=1)


def test_change_of_a_static_scene_is_recovered_from_skewed_sweeps(record):
    support, pool = record([5] * 4, 0, "frequency"), record([40, 20, 10, 10], 1, "frequency")
    expected = record([5] * 4, 1, "frequency").values.mean(0)
    error = fit_match(support, pool).examples.values.mean(0) - expected
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(support.values.mean(0) - expected)


def test_nothing_is_matched_within_a_domain(split):
    assert fit_match(*split) is None
