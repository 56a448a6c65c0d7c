import numpy as np
import pytest

from radarshot.io import load


@pytest.fixture
def profiles():
    """Twelve profiles of 64 cells: a target in cells 24 to 39, over noise."""
    values = np.random.default_rng(0).rayleigh(0.02, (12, 64))
    values[:, 24:40] = 0.3 + 30 * values[:, 24:40]
    return values.round(5)


@pytest.fixture
def frames():
    """Twelve raw frames of 4 antennas × 64 samples: a beat of 5.3 cycles about zero, in noise."""
    rng = np.random.default_rng(0)
    beat = np.cos(2 * np.pi * 5.3 * np.arange(64) / 64 + np.arange(4)[:, None])
    return (beat + rng.normal(0, 0.05, (12, 4, 64))).round(5)


@pytest.fixture
def labels():
    return ["007", "NA", "歼-20", "T 72"] * 3


@pytest.fixture
def load_with_hint():
    """Check that `load` raises a matching error, and load again with an option that the error suggests."""

    def load_with_suggested_option(path, error_pattern, option_index=0, **options):
        with pytest.raises(ValueError, match=error_pattern) as caught:
            load(path, **options)
        option = [option for option in caught.value.options if option.value is not None][option_index]
        return load(path, **options | {option.name: option.value})

    return load_with_suggested_option


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
