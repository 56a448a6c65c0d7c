import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.exceptions import InputMismatchError
from radarshot.io import load

LEVELS = np.random.default_rng(0).integers(100, 900, (6, 2, 20), "u2")


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
@pytest.mark.parametrize(
    ("mode", "data", "start", "cell_size"),
    [
        ("envelope", LEVELS, 0.2, 0.01),
        ("iq", LEVELS * (1 - 2j), 0.2, 0.01),
        ("power_bins", LEVELS, 0.21, 0.02),
    ],
)
def test_profiles_are_linear_with_sensors_as_channels(write_a111, name, mode, data, start, cell_size):
    write_a111(name, mode, data)
    echoes = load(name)
    assert_array_equal(echoes.values, data)
    assert (echoes.axis.start, echoes.cell_size) == pytest.approx((start, cell_size))
    assert (echoes.domain, echoes.gain, echoes.channel_names) == ("range", "keep", ("sensor 1", "sensor 2"))


@pytest.mark.parametrize(("offset", "dtype"), [(2**15, "u2"), (0, "f8")])
def test_sparse_samples_are_signed_and_keep_their_sweeps(write_a111, offset, dtype):
    sweeps = np.random.default_rng(0).integers(-300, 300, (6, 1, 8, 5))
    write_a111("a.h5", "sparse", (sweeps + offset).astype(dtype))
    assert_allclose(load("a.h5").values, sweeps[:, 0].mean(1))
    clip = load("a.h5", slow_time="keep")
    assert_array_equal(clip.values, sweeps.reshape(1, 1, 48, 5))
    assert clip.spec.slow_time == (8, 0.001, 0.025, 60.5e9)


def test_recordings_with_different_gain_are_rejected(write_a111):
    write_a111("data/cup.h5", "envelope", LEVELS)
    write_a111("data/mug.h5", "envelope", LEVELS, gain=0.7)
    with pytest.raises(InputMismatchError, match="receiver_gain"):
        load("data")


def test_measured_recordings(reference_data):
    envelope = load(reference_data / "formats/acconeer/a111_envelope.h5")
    assert (envelope.shape, envelope.values[0, :3].tolist()) == ((50, 827), [150, 154, 158])
    assert (envelope.axis.start, envelope.cell_size, envelope.values.mean(0).argmax()) == (0.2, 0.000484, 84)
    sparse = load(reference_data / "formats/acconeer/a111_sparse.h5", slow_time="keep")
    assert (sparse.shape, sparse.cell_size) == ((1, 1, 200 * 32, 4), 0.060055)
    assert_array_equal(sparse.values[0, 0, 0, :3] + 2**15, [31726, 31900, 32356])
