"""Metadata columns in a matrix are never read as samples, and samples always are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from radarshot.io import load

CLASSES = np.arange(12) % 3


@pytest.fixture(params=["a.npy", "a.csv"])
def save_matrix(request):
    def write(matrix):
        np.save("a.npy", matrix)
        np.savetxt("a.csv", matrix, delimiter=",")
        return request.param

    return write


def move_peak_to_first_cell(x):
    x = np.roll(x, -24, 1)
    x[:, 0] = 10
    return x / 10


@pytest.mark.parametrize("counts", [False, True], ids=["fractions", "counts"])
@pytest.mark.parametrize("side", ["first", "last"])
def test_label_column_is_detected(save_matrix, profiles, side, counts):
    profiles = np.ceil(profiles * 1000) if counts else profiles
    name = save_matrix(np.c_[CLASSES, profiles] if side == "first" else np.c_[profiles, CLASSES])
    with pytest.raises(ValueError, match=f"{name}: the {side} column.*label_column=.{side}"):
        load(name)
    echoes = load(name, label_column=side)
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.astype(str).tolist() == ["0", "1", "2"] * 4
    assert load(name, label_column="none").shape == (12, 65)


def test_one_hot_columns_are_detected(save_matrix, profiles):
    name = save_matrix(np.c_[profiles, np.eye(3)[CLASSES]])
    with pytest.raises(ValueError, match="one-hot.*label_column=.-3:"):
        load(name)
    echoes = load(name, label_column="-3:")
    assert_array_equal(echoes.values, profiles)
    assert_array_equal(echoes.labels.astype(int), CLASSES)


@pytest.mark.parametrize(
    "metadata",
    [np.arange(12), 0.35 * np.arange(12), np.full(12, 17.5), np.random.default_rng(0).uniform(0, 360, 12)],
    ids=["index", "azimuth sweep", "one elevation", "random azimuth"],
)
def test_metadata_column_beside_labels_is_detected(save_matrix, profiles, metadata):
    name = save_matrix(np.c_[metadata, profiles, CLASSES])
    with pytest.raises(ValueError, match="first column.*cell_columns=.1:"):
        load(name, label_column=-1)
    assert_array_equal(load(name, label_column=-1, cell_columns="1:").values, profiles)


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: np.pad(x, ((0, 0), (8, 8))),
        lambda x: np.roll(x, -24, 1),
        lambda x: np.roll(x, 24, 1),
        move_peak_to_first_cell,
        lambda x: (x * 100).round(),
        lambda x: x.clip(0.1),
        lambda x: x * np.hanning(64),
        lambda x: x.repeat(10, 1),
        lambda x: x * np.exp(1j * np.arange(64)),
    ],
    ids=["padded", "first", "last", "normalized", "counts", "clipped", "tapered", "oversampled", "I/Q"],
)
def test_ordinary_profiles_pass_the_column_check(save_matrix, profiles, transform):
    assert_array_equal(load(save_matrix(transform(profiles))).values, transform(profiles))


def test_transposed_matrix_is_ambiguous(save_matrix, profiles):
    name = save_matrix(profiles.T)
    with pytest.raises(ValueError, match="cells × echoes.*echoes_in=.columns"):
        load(name)
    assert_array_equal(load(name, echoes_in="columns").values, profiles)
    assert load(name, echoes_in="rows").shape == (64, 12)


def test_label_column_is_detected_in_a_long_file(save_matrix, profiles):
    with pytest.raises(ValueError, match="label_column=.last"):
        load(save_matrix(np.c_[np.tile(profiles[:, 20:44], (64, 1)), np.tile(CLASSES, 64)]))


def test_uniform_first_column_is_an_axis(save_matrix, profiles):
    assert_array_equal(
        load(save_matrix(np.c_[np.arange(64), profiles.T]), echoes_in="columns").values, profiles
    )
    assert_array_equal(load(save_matrix(np.c_[0.15 * np.arange(64), profiles[0]])).values, profiles[:1])


def test_measured_profiles_pass_and_appended_labels_are_detected(reference_data):
    with np.load(reference_data / "vehicles" / "novel_360.npz") as data:
        x, classes = data["x"], np.unique(data["label"], return_inverse=True)[1]
    for values in (x, (255 * x).round()):
        np.save("bare.npy", values)
        assert_array_equal(load("bare.npy").values, values)
        np.save("labeled.npy", np.c_[values, classes])
        with pytest.raises(ValueError, match="label_column=.last"):
            load("labeled.npy")


@pytest.mark.parametrize(
    "timestamps",
    [
        [1.7e9 + np.random.default_rng(0).uniform(0.5, 2, 12).cumsum()],
        [np.random.default_rng(0).uniform(0.01, 0.2, 12).cumsum()],
        [np.arange(12), 1.7e9 + np.random.default_rng(0).uniform(0.5, 2, 12).cumsum()],
    ],
    ids=["Unix time", "seconds", "index and time"],
)
def test_timestamp_column_is_detected(profiles, load_with_hint, timestamps):
    np.savetxt("a.csv", np.column_stack([*timestamps, profiles]), delimiter=",")
    assert_array_equal(load_with_hint("a.csv", "first column").values, profiles)


@pytest.mark.parametrize("rows", [1, 12])
@pytest.mark.parametrize("label", [0, 2])
def test_constant_label_column_is_detected_from_the_width(profiles, load_with_hint, rows, label):
    np.save("a.npy", np.c_[profiles, np.full(12, label)][:rows])
    assert_array_equal(load_with_hint("a.npy", "last column").values, profiles[:rows])
