import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radarshot as rs
from radarshot import dsp


@given(st.floats(0, 5), st.integers(2, 20), st.integers(0, 7))
def test_time_echoes_equal_the_fourier_sum_from_any_start(start, count, extra):
    frequency = 1e8 * (start + np.arange(count))
    values = np.random.default_rng(count).normal(size=(2, 2 * count)).view(complex)
    time, echoes = dsp.time_echoes(
        rs.Echoes(values, frequency=frequency), count + extra, delay=1e-9, taper=False
    )
    expected = 2e8 * values @ np.exp(2j * np.pi * frequency[:, None] * (time + 1e-9))
    np.testing.assert_allclose(echoes, expected, atol=1)


@pytest.mark.parametrize(
    ("windows", "count"), [(0.3, 66), (0.7, 66), (0.3, 101), (0.7, 101), (-0.3, 101), (1.6, 101)]
)
def test_resampling_preserves_an_aliased_delay(ringing, windows, count):
    def simulate_distant(frequency):
        echoes = ringing(2, 3, 0, frequency)
        return echoes.replace(values=echoes.values * np.exp(-2j * np.pi * frequency * windows / 4e7))

    enrolled = simulate_distant(np.arange(1, 65) * 4e7)
    resampled = dsp.resample_sweeps(
        simulate_distant(np.linspace(4e7, 2.56e9, count)), enrolled.frequency, *dsp.echo_span(enrolled)
    )
    assert np.linalg.norm(resampled.values - enrolled.values) < 0.1 * np.linalg.norm(enrolled.values)
