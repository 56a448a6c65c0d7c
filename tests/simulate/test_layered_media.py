"""Reflection from layered dielectrics against closed forms."""

import numpy as np
import pytest

from radarshot.simulate.layered_media import compute_reflection


def test_reflection_coefficient_matches_closed_forms():
    def reflect(permittivity, thickness):
        return compute_reflection(np.array(permittivity), np.array(thickness), np.array([2 * np.pi]))[0]

    assert reflect([4.0], []) == pytest.approx(-1 / 3)
    assert reflect([4.0, 1], [1 / 4]) == pytest.approx(0)  # a half-wave window
    assert reflect([4.0, 16], [1 / 8]) == pytest.approx(0)  # a quarter-wave coating
    assert abs(reflect([3.0, 1e12], [0.37])) == pytest.approx(1, abs=1e-4)  # a lossless layer on metal
    assert abs(reflect([3 - 1j, 1e12], [0.37])) < 0.5
