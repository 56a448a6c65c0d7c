"""Validation and conversion of queries."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.preparation import InputValidator, conform_echoes
from radarshot.testing import example_echoes

FRAMES = example_echoes(2, 5, domain="fmcw", channels=3)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda x: rs.Echoes(x, domain="time"), 'impulse responses.*FMCW frames.*domain="fmcw"'),
        (lambda x: rs.Echoes(x, domain="fmcw", gain="ignore"), 'gain="keep"'),
        (lambda x: x.swapaxes(1, 2), r"64 channels of 3 samples.*x.swapaxes\(1, 2\)"),
        (lambda x: x.swapaxes(0, 1), r"x.swapaxes\(0, 1\)"),
        (lambda x: x.reshape(10, -1), r"x.reshape\(-1, 3, 64\)"),
        (lambda x: x[0], r"x\[None\]"),
        (lambda x: x[:, :2], "2 channels.*3 channels"),
        (lambda x: x[..., :50], "50 samples.*64 samples.*same settings"),
        (lambda x: x + 1j, "complex I/Q.*are real"),
    ],
)
def test_mismatch_error_names_the_cause_and_a_hint(modify, message):
    modified = modify(FRAMES.values)
    with pytest.raises(ValueError, match=message):
        InputValidator.of(FRAMES).validate_and_resample(
            modified if isinstance(modified, rs.Echoes) else rs.Echoes(modified, domain="fmcw")
        )


def test_added_profiles_are_resampled_with_their_level_and_channels():
    def build_gaussian_profile(cells):
        bump = np.exp(-(((np.arange(cells) / cells - 0.4) * 12) ** 2)) + 0.01
        return rs.Echoes([[5 * bump, 2 * bump]], ["a"], cell_size=10 / cells, gain="keep")

    joined = rs.Echoes.concatenate(
        [
            build_gaussian_profile(100),
            conform_echoes(build_gaussian_profile(330), build_gaussian_profile(100)),
        ]
    )
    np.testing.assert_allclose(joined.values[1], joined.values[0], atol=0.03)
