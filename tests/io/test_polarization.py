import itertools
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from radarshot.io import load, load_batches, save


@pytest.mark.parametrize(
    "names",
    [
        "{pol}/{label}/1.npy",
        "{label}/{pol}/1.npy",
        "{label}_{pol}/1.npy",
        "{label}/run_{pol}.npy",
        "{label}_{pol}.npy",
        "{pol}/{label}.npy",
    ],
)
def test_polarizations_in_paths_become_channels(profiles, names, monkeypatch):
    monkeypatch.setattr("radarshot.io.directory.BATCH_FILES", 1)
    both = profiles.reshape(2, 3, 2, 64)
    for (target, label), (channel, pol) in itertools.product(
        enumerate(["BMP2", "T72"]), enumerate(["HH", "VV"])
    ):
        path = Path("data", names.format(pol=pol, label=label))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, both[target, :, channel])
    (echoes,) = load_batches("data")
    assert_array_equal(echoes.values, both.reshape(6, 2, 64))
    assert (echoes.labels.tolist(), echoes.polarization[0]) == (["BMP2"] * 3 + ["T72"] * 3, "HH+VV")
    assert_array_equal(load("data", polarization="vv").values, both[:, :, 1].reshape(6, 64))


def test_polarizations_are_paired_by_angle(profiles, load_with_hint):
    azimuth = [0, 1, 2, 3, 4, 5, 5, 4, 3, 2, 1, 0]
    np.savez("a.npz", x=profiles, azimuth=azimuth, pol=["VV"] * 6 + ["HH"] * 6)
    echoes = load("a.npz", polarization="VV,HH")
    assert_array_equal(echoes.values, np.stack([profiles[:6], profiles[:5:-1]], 1))
    np.savez("b.npz", x=profiles, azimuth=np.arange(12), pol=["VV"] * 6 + ["HH"] * 6)
    assert_array_equal(load_with_hint("b.npz", "no counterpart").values, profiles[:6])
    save(load_with_hint("b.npz", "no counterpart", 1), "mixed.h5")
    assert_array_equal(load("mixed.h5").values, profiles)
    savemat("c.mat", {"CoHH": profiles[0], "CoVV": profiles[1]})
    assert_array_equal(next(load_batches("c.mat")).values, profiles[None, :2])
