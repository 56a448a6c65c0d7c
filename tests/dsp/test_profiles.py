import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radarshot as rs
from radarshot.dsp import range_profiles
from radarshot.echoes import SPEED_OF_LIGHT


@given(st.floats(-7, 7), st.floats(1e9, 1e10))
def test_point_scatterer_peaks_at_its_range_and_amplitude(distance, start):
    frequency = start + 1e7 * np.arange(101)
    sweep = 0.3 * np.exp(-4j * np.pi * frequency * distance / SPEED_OF_LIGHT)
    profile = range_profiles(rs.Echoes([sweep], frequency=frequency), 2000)
    magnitude = np.abs(profile.values[0])
    assert (magnitude.argmax() - 1000) * profile.cell_size == pytest.approx(distance, abs=profile.cell_size)
    assert magnitude.max() == pytest.approx(0.3, rel=1e-2)
