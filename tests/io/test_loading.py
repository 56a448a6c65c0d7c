import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from radarshot.io import load, load_batches


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5"])
def test_batches_are_bounded_and_concatenate_to_the_whole(profiles, labels, monkeypatch, name):
    monkeypatch.setattr("radarshot.io.raw_block.BATCH_VALUES", 5 * 64)
    np.save("a.npy", profiles)
    np.savez_compressed("a.npz", x=profiles, label=labels)
    with h5py.File("a.h5", "w") as file:
        file["x"], file["label"] = profiles, labels
    batches = list(load_batches(name))
    assert [len(batch) for batch in batches] == [5, 5, 2]
    assert_array_equal(np.concatenate([batch.values for batch in batches]), profiles)
    assert batches[2].sources[0] == f"{name} row 10"
    assert name == "a.npy" or batches[2].labels.tolist() == labels[10:]


@pytest.mark.parametrize("name", ["airliners", "cards", "groceries", "household", "liquids", "outdoors"])
def test_measured_sets_load_with_and_without_metadata(reference_data, name):
    path = reference_data / "measured" / f"{name}.npz"
    with np.load(path) as data:
        x, domain = data["x"], str(data["domain"]) if "domain" in data else None
        assert_array_equal(load(path).labels, data["label"])
    np.save("a.npy", x)
    savemat("a.mat", {"data": x})
    for echoes in (load(path), load("a.npy", domain=domain), load("a.mat", domain=domain)):
        assert_array_equal(echoes.values, x)
