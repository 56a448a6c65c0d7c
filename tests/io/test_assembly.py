from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from radarshot.exceptions import AmbiguousInputError, InputMismatchError, InvalidInputError
from radarshot.io import load, load_batches


@pytest.mark.parametrize(("value", "problem"), [(np.nan, "contains NaN"), (0, "is all zeros")])
def test_invalid_echo_is_rejected_by_file_and_row(profiles, value, problem):
    profiles[7] = value
    np.save("a.npy", profiles)
    with pytest.raises(ValueError, match=f"a.npy row 7 {problem}"):
        load("a.npy")


@pytest.fixture(params=[1, 100], ids=["across batches", "within a batch"])
def data_directory(request, monkeypatch):
    monkeypatch.setattr("radarshot.io.directory.BATCH_FILES", request.param)
    Path("data").mkdir()
    return Path("data")


def write_channels(path, frames, order, prefix="rx"):
    columns = {f"{prefix}{channel}_{n}": frames[:, channel, n] for channel in order for n in range(64)}
    pd.DataFrame(columns).to_csv(path, index=False)


def test_channels_are_reordered_by_name(data_directory, frames):
    write_channels("data/bus.csv", frames[:6], [0, 1, 2, 3])
    write_channels("data/van.csv", frames[6:], [2, 0, 3, 1])
    batches = list(load_batches(data_directory, domain="time"))
    assert_array_equal(np.concatenate([batch.values for batch in batches]), frames)
    assert batches[-1].channel_names == ("rx0", "rx1", "rx2", "rx3")
    write_channels("data/van.csv", frames[6:], range(4), prefix="tx")
    with pytest.raises(InputMismatchError, match="tx0.*van.csv"):
        list(load_batches(data_directory, domain="time"))


def test_range_start_is_compared_past_a_file_that_lacks_it(data_directory, profiles):
    np.savez("data/bus.npz", x=profiles, cell_size=0.1)
    np.savez("data/car.npz", x=profiles, range=2 + 0.1 * np.arange(64))
    np.savez("data/van.npz", x=profiles, range=5 + 0.1 * np.arange(64))
    with pytest.raises(InputMismatchError, match="range start differs: 5 m in .*van.npz"):
        list(load_batches(data_directory, gain="keep"))


@pytest.mark.parametrize("offset_db", [50, 80, 140])
@pytest.mark.parametrize("linear_gain", [1e-3, 1, 1e5])
def test_file_in_decibels_among_linear_files_is_ambiguous(data_directory, profiles, offset_db, linear_gain):
    np.save("data/bus.npy", linear_gain * profiles[:6])
    np.save("data/van.npy", decibels := (20 * np.log10(profiles[6:]) + offset_db).clip(0))
    with pytest.raises(AmbiguousInputError, match="van.npy.* may be in dB"):
        load(data_directory)
    assert_array_equal(load(data_directory, scale="linear").values[6:], decibels)


def test_class_in_decibels_within_one_file_is_ambiguous(profiles, labels):
    profiles[1::4] = 20 * np.log10(profiles[1::4]) + 80
    np.savez("a.npz", x=profiles, label=labels)
    with pytest.raises(AmbiguousInputError, match="a.npz row 1 may be in dB"):
        load("a.npz")


@pytest.mark.parametrize("gain", [1, 30, 1000, 3000])
def test_strong_class_and_empty_scene_are_not_taken_for_decibels(data_directory, profiles, gain):
    np.save("data/bus.npy", gain * profiles[:6])
    np.save("data/empty.npy", gain * np.random.default_rng(0).rayleigh(0.02, (6, 64)))
    np.save("data/van.npy", 100 * gain * profiles[6:])
    assert len(load(data_directory)) == 18


@pytest.mark.parametrize("spelling", ["VAN", "van "])
def test_labels_that_differ_in_case_or_space_are_ambiguous(
    data_directory, profiles, load_with_hint, spelling
):
    np.savez("data/first.npz", x=profiles, label=["van", "bus"] * 6)
    np.savez("data/second.npz", x=profiles, label=spelling)
    assert set(load_with_hint(data_directory, "second.npz.*first.npz differ").labels) == {
        "bus",
        "van",
        spelling,
    }


def test_labels_that_differ_in_case_within_one_file_are_kept(data_directory, profiles):
    np.savez("data/first.npz", x=profiles, label=["a", "A"] * 6)
    np.savez("data/second.npz", x=profiles, label="a")
    assert set(load(data_directory).labels) == {"a", "A"}


def test_linear_file_among_files_in_decibels_is_rejected(data_directory, profiles):
    np.save("data/bus.npy", 20 * np.log10(profiles[:6]))
    np.save("data/van.npy", profiles[6:])
    with pytest.raises(InvalidInputError, match="van.npy.* may be linear"):
        load(data_directory, scale="db")
