import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.echoes import Echoes
from radarshot.io import load, recipe, save

HERTZ = np.linspace(8e9, 12e9, 64)


@pytest.mark.parametrize(("scale", "store"), [("db", lambda x: 20 * np.log10(x)), ("power", np.square)])
def test_declared_scale_is_converted_to_linear(profiles, scale, store):
    np.save("a.npy", store(profiles))
    assert_allclose(load("a.npy", scale=scale).values, profiles)


def test_undeclared_decibels_are_ambiguous(profiles):
    np.save("a.npy", 20 * np.log10(profiles / profiles.max()))
    np.savez("b.npz", hrrp_dB=20 * np.log10(profiles) + 100)
    for name in ("a.npy", "b.npz"):
        with pytest.raises(ValueError, match=f"{name}.*scale=.db"):
            load(name)


def test_sweep_without_phase_is_rejected(profiles):
    np.savez("a.npz", x=profiles, frequency=np.linspace(9e9, 10e9, 64))
    with pytest.raises(ValueError, match="without phase"):
        load("a.npz")
    assert load("a.npz", domain="range").frequency is None


def test_like_recipe_supplies_scale_gain_and_cell_size(profiles, load_with_hint):
    np.save("power.npy", profiles**2)
    save(Echoes(profiles), "own.h5")
    like = json.loads(json.dumps(recipe(load("power.npy", scale="power", gain="keep", cell_size=0.5))))
    later = load("power.npy", like=like)
    assert_allclose(later.values, profiles)
    assert (later.gain, later.cell_size, later.notes["as before"]) == (
        "keep",
        0.5,
        "scale power, cell_size 0.5",
    )
    assert_array_equal(load("own.h5", like=like).values, profiles)
    assert_array_equal(load("power.npy", like=like, scale="linear").values, profiles**2)

    np.save("db.npy", 20 * np.log10(profiles))
    np.save("linear.npy", profiles)
    like = recipe(load("db.npy", scale="db"))
    assert_array_equal(load_with_hint("linear.npy", "earlier files were in dB", like=like).values, profiles)


def test_sweep_without_phase_is_reported_before_its_frequency_unit(profiles, load_with_hint):
    np.savez("a.npz", x=profiles, freq=HERTZ / 1e9)
    assert_array_equal(load_with_hint("a.npz", "without phase").values, profiles)
    assert_array_equal(load_with_hint("a.npz", "without phase", frequency_unit="GHz").values, profiles)


def test_band_supplies_frequencies_and_descending_ones_are_sorted(profiles):
    sweeps = profiles * np.exp(1j * np.arange(64))
    np.save("a.npy", sweeps)
    with pytest.raises(ValueError, match="band=.8000000000.0, 12000000000.0"):
        load("a.npy", domain="frequency")
    assert_allclose(load("a.npy", domain="frequency", band=(8e9, 12e9)).frequency, HERTZ)
    np.savez("a.npz", x=sweeps[:, ::-1], freq=HERTZ[::-1])
    assert_array_equal(load("a.npz").values, sweeps)
