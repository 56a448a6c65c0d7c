import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from radarshot.io import load, save


def test_npz_metadata_is_loaded(profiles, labels):
    azimuth = np.arange(12) * 2.5
    np.savez(
        "a.npz", x=profiles, label=labels, cell_size=0.2, azimuth=azimuth, elevation=15, polarization="HH"
    )
    echoes = load("a.npz")
    assert_array_equal(echoes.values, profiles)
    assert_array_equal(echoes.azimuth, azimuth)
    assert echoes.labels.tolist() == labels
    assert (echoes.cell_size, echoes.elevation[5], echoes.polarization[5]) == (0.2, 15, "HH")
    assert echoes.sources[11] == "a.npz row 11"


def test_hdf5_train_and_test_sets_need_a_key(profiles, labels):
    with h5py.File("a.h5", "w") as file:
        file["train/hrrp"], file["train/labels"] = profiles[:6], labels[:6]
        file["test/hrrp"], file["test/labels"] = profiles[6:], labels[6:]
    with pytest.raises(ValueError, match=r"a.h5: .*test.hrrp \(6 × 64\), train.hrrp \(6 × 64\).*key="):
        load("a.h5")
    echoes = load("a.h5", key="train.hrrp")
    assert_array_equal(echoes.values, profiles[:6])
    assert echoes.labels.tolist() == labels[:6]


def test_labels_of_another_length_are_rejected(profiles, labels):
    np.savez("a.npz", x=profiles, label=labels[1:])
    with pytest.raises(ValueError, match=r"12 echoes.*label \(11\)"):
        load("a.npz")
    assert load("a.npz", label_key="none").labels is None


def test_declared_domain_and_gain_survive_a_round_trip(frames, labels):
    np.savez("a.npz", x=frames, label=labels, group=np.arange(12) // 6, domain="fmcw", gain="ignore")
    save(load("a.npz"), "a.h5")
    for echoes in (load("a.npz"), load("a.h5")):
        assert_array_equal(echoes.values, frames)
        assert (echoes.domain, echoes.gain, echoes.groups.tolist()) == ("fmcw", "ignore", [0] * 6 + [1] * 6)
    assert load("a.npz", gain="keep", domain="time").domain == "time"


@pytest.mark.parametrize("fields", [("real", "imag"), ("Q", "I"), ("im", "re")])
def test_iq_records_are_converted_to_complex(profiles, fields):
    iq = np.round(1000 * profiles * np.exp(1j * np.arange(64) ** 2))
    parts = [iq.real, iq.imag][:: 1 if fields[0] == "real" else -1]
    records = np.rec.fromarrays([part.astype("i2") for part in parts], names=fields)
    with h5py.File("a.h5", "w") as file:
        file["frame"], file["volts"], file["temperature"] = records, profiles[:, 0], profiles[0, :20]
    np.save("a.npy", records)
    np.savez("a.npz", **dict(zip(fields, parts, strict=True)))
    for name in ("a.h5", "a.npy", "a.npz"):
        assert_array_equal(load(name).values, iq)
