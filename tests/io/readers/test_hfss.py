import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from radarshot.dsp.profiles import range_profiles
from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.io import load

FREQUENCY = np.linspace(8e9, 12e9, 201)


def simulate_point(meters):
    return np.exp(-4j * np.pi * FREQUENCY * meters / SPEED_OF_LIGHT)


def test_values_are_divided_by_sqrt_4_pi():
    names = "values_block_0,IWaveTheta,IWavePhi,Freq"
    with h5py.File("data.h5", "w") as file:
        file["df/table"] = np.rec.fromarrays(
            [simulate_point(1), [80.0] * 201, [30.0] * 201, FREQUENCY / 1e6], names=names
        )
        file["df/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(["HH"], 0))
    with pytest.raises(ValueError, match="JSON file.*is missing"):
        load("data.h5")
    Path("a.json").write_text(json.dumps({"monostatic_file": "data.h5", "frequency_units": "MHz"}))
    for name in ("a.json", "data.h5", "."):
        echoes = load(name)
        assert_allclose(echoes.values, [simulate_point(1) / np.sqrt(4 * np.pi)])
        assert_allclose(echoes.frequency, FREQUENCY)
        assert (echoes.azimuth[0], echoes.elevation[0], echoes.polarization[0]) == (30, 10, "HH")


def test_reference_file_has_spheres_at_known_ranges(reference_data):
    profile = range_profiles(load(reference_data / "formats/hfss/VV_Spheres_Range.json"))
    ranges = (np.arange(profile.shape[1]) - profile.shape[1] // 2) * profile.cell_size
    peaks = [ranges[(abs(profile.values[0]) * part).argmax()] for part in (ranges < -2, ranges > -2)]
    assert_allclose(peaks, [-3.2, -0.3], atol=0.05)
