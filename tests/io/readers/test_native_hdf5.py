from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from radarshot.echoes import Echoes
from radarshot.io import load, save


def test_sweeps_survive_a_round_trip(profiles, labels):
    echoes = Echoes(
        (profiles * (1 + 2j)).astype(np.complex64),
        labels,
        frequency=np.linspace(1e5, 2e5, 64),
        polarization="HV",
        azimuth=np.arange(12),
        elevation=15,
        sources=[f"试验/{row}.mat" for row in range(12)],
        notes={"solver": "MoM"},
    )
    save(echoes, "a.h5")
    loaded = load("a.h5")
    assert loaded.values.dtype == np.complex64
    for name, value in vars(echoes).items():
        assert_array_equal(getattr(loaded, name), value)


def test_plausibility_checks_are_skipped(profiles):
    odd = np.c_[np.arange(64), profiles.T]
    save(Echoes(odd, cell_size=0.1), "a.h5")
    echoes = load("a.h5")
    assert_array_equal(echoes.values, odd)
    assert (echoes.cell_size, echoes.labels, echoes.source(1)) == (0.1, None, "a.h5 row 1")
    with pytest.raises(ValueError, match="always linear"):
        load("a.h5", scale="db")


def test_version_1_opens():
    echoes = load(Path(__file__).parents[2] / "saved" / "echoes-1.h5")
    assert echoes.values.tolist() == [[1 + 2j, 3j, 0.5], [2, 1 - 1j, 4j]]
    assert echoes.labels.tolist() == ["007", "歼-20"]
    assert echoes.frequency.tolist() == [9e9, 9.5e9, 10e9]
    assert (echoes.azimuth[1], echoes.elevation[1], echoes.polarization[1]) == (30, 15, "VV")
    assert (echoes.sources[1], echoes.notes) == ("b.mat", {"range": "indoor"})


def test_newer_version_is_rejected(profiles):
    save(Echoes(profiles), "a.h5")
    with h5py.File("a.h5", "r+") as file:
        file.attrs["version"] = 4
    with pytest.raises(ValueError, match="version 4.*Upgrade radarshot"):
        load("a.h5")


def test_interrupted_save_keeps_the_previous_file(profiles, monkeypatch):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    save(Echoes(profiles), "a.h5")
    monkeypatch.setattr(h5py.Group, "__setitem__", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(Echoes(profiles[:2]), "a.h5")
    assert [path.name for path in Path().iterdir()] == ["a.h5"]
    assert len(load("a.h5")) == 12


def test_other_suffix_is_rejected(profiles):
    with pytest.raises(ValueError, match=r"End the name a.npz in \.h5"):
        save(Echoes(profiles), "a.npz")
