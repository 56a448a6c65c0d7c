import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radarshot.dsp.range_gate import crop_to_gate, fit_gate, has_range_drift, locate_gate


def make_box_profile(cells, first, length):
    return ((np.arange(cells) - first) % cells < length) + 1e-3


@given(st.integers(0, 999), st.integers(5, 300), st.integers(0, 999))
def test_gate_contains_the_target_at_any_shift(first, length, query_start):
    gate = fit_gate(make_box_profile(1000, first, length)[None], np.zeros(1), min_width=32, margin=1.3)
    assert gate.width <= max(32, 2.1 * length)
    power = make_box_profile(1000, query_start, length)[None] ** 2
    indices, outside = locate_gate(power, gate)
    assert outside < 1e-4
    assert (crop_to_gate(power[:, None], indices) > 0.25).sum() == length


def test_gate_reports_the_target_fraction_outside_it():
    gate = fit_gate(make_box_profile(1000, 400, 40)[None], np.zeros(1), min_width=32, margin=1.3)
    _, outside = locate_gate(make_box_profile(1000, 300, 4 * gate.width)[None] ** 2, gate)
    assert outside.item() == pytest.approx(0.75, abs=0.01)


def test_range_drift_is_detected_only_in_shifted_profiles(novel):
    rng, values = np.random.default_rng(0), novel.values[::3]
    assert not has_range_drift(values)
    assert has_range_drift(np.array([np.roll(row, rng.integers(-12, 13)) for row in values]))
