"""Signal functions on every domain and on several channels."""

import numpy as np
import pytest
from scipy.fft import next_fast_len
from scipy.signal import hilbert

import radarshot as rs
from radarshot.dsp import range_profiles
from radarshot.dsp.correlation import build_sliding_templates, match_over_shifts
from radarshot.dsp.fourier import find_fast_length
from radarshot.testing import example_echoes


@pytest.mark.parametrize("iq", [False, True])
def test_a_beat_tone_peaks_at_its_range_with_its_amplitude_and_phase(iq):
    tone = 3 * np.exp(1j * (2 * np.pi * 20 * np.arange(128) / 128 + 0.7)) + 2048
    profile = range_profiles(rs.Echoes([tone if iq else tone.real], domain="fmcw", cell_size=0.05))
    cell = np.abs(profile.values[0]).argmax()
    assert cell * profile.cell_size == pytest.approx(1)
    assert profile.values[0, cell] == pytest.approx(3 * np.exp(0.7j), abs=0.01)


@pytest.mark.parametrize("samples", [64, 77])
def test_an_impulse_response_gives_its_analytic_signal(samples):
    echoes = example_echoes(domain="time", channels=2, samples=samples)
    expected = hilbert(echoes.values - echoes.values.mean(-1, keepdims=True))
    np.testing.assert_allclose(range_profiles(echoes).values, expected, atol=1e-12)


def test_signal_functions_take_channels_or_reject_them():
    pulses = example_echoes(domain="time", channels=2).values * [[1], [0]]
    noise = rs.dsp.add_noise(pulses, 10, np.random.default_rng(0)) - pulses
    assert np.mean(noise**2) == pytest.approx(np.mean(pulses**2) / 10, rel=0.05)
    with pytest.raises(ValueError, match="poles takes one channel"):
        rs.dsp.poles(example_echoes(1, 1, domain="frequency", channels=2))


def test_fast_lengths_are_scipys():
    assert all(find_fast_length(length) == next_fast_len(length) for length in (*range(1, 400), 196_607))


@pytest.mark.parametrize("cells", [8, 9])
def test_the_search_over_shifts_equals_trying_each(cells):
    queries, support = np.random.default_rng(0).normal(size=(2, 5, cells, 3))
    each = [np.einsum("qcf,scf->qs", np.roll(queries, shift, 1), support) for shift in range(cells)]
    np.testing.assert_allclose(
        match_over_shifts(queries, build_sliding_templates(support)), np.max(each, 0), atol=1e-5
    )
