import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from radarshot.echoes import Echoes
from radarshot.io import load, load_batches, recipe


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_named_axes_load_in_any_order(order):
    capture = np.random.default_rng(0).normal(size=(5, 3, 2, 16))
    np.save("a.npy", capture.transpose(order))
    axes = np.array(["frames", "chirps", "antennas", "samples"])[list(order)]
    assert_allclose(load("a.npy", axes=",".join(axes), domain="fmcw").values, capture.mean(1))


def test_ambiguous_axes_suggest_a_working_order(frames, labels, load_with_hint):
    np.save("chirps.npy", frames[:, None] + np.linspace(-1, 1, 8)[:, None, None])
    assert_allclose(
        load_with_hint("chirps.npy", "axes of .* are ambiguous", domain="fmcw").values, frames, atol=1e-12
    )
    np.save("last.npy", frames.swapaxes(1, 2))
    assert_array_equal(load_with_hint("last.npy", "axes of .* are ambiguous", domain="fmcw").values, frames)
    np.save("iq.npy", np.stack([frames, frames[::-1]], -1))
    assert_array_equal(
        load_with_hint("iq.npy", "axes of .* are ambiguous", domain="fmcw").values, frames + 1j * frames[::-1]
    )
    savemat("a.mat", {"adc": frames.T, "label": labels})
    assert_array_equal(load_with_hint("a.mat", "axes of .* are ambiguous", domain="fmcw").values, frames)
    savemat("b.mat", {"adc": frames.repeat(3, 0).T})
    assert_array_equal(load_with_hint("b.mat", "another order", domain="fmcw").values, frames.repeat(3, 0))
    assert (
        len(load_with_hint("chirps.npy", "does not match the axes", domain="fmcw", axes="frames,samples"))
        == 12
    )


@pytest.mark.parametrize("name", ["a.npy", "a.csv"])
def test_antenna_rows_of_one_frame_are_ambiguous(frames, load_with_hint, name):
    np.save("a.npy", frames[0])
    np.savetxt("a.csv", frames[0], delimiter=",")
    assert_array_equal(load_with_hint(name, "antennas of one frame", domain="fmcw").values, frames[:1])
    assert_array_equal(load_with_hint(name, "antennas of one frame", 1, domain="fmcw").values, frames[0])
    assert_array_equal(load(name, like=recipe(Echoes(frames, domain="fmcw"))).values, frames[:1])


def test_fmcw_columns_after_a_time_axis_are_channels(frames):
    table = {"Time (s)": 1e-6 * np.arange(64), "CH1": frames[0, 0], "CH2": frames[0, 1]}
    pd.DataFrame(table).to_csv("a.csv", index=False)
    assert_array_equal(load("a.csv", domain="fmcw").values, frames[:1, :2])
    assert_array_equal(load("a.csv", domain="fmcw", echoes_in="columns").values, frames[0, :2])


@pytest.mark.parametrize("width", [256, 64], ids=["a frame a line", "an antenna a line"])
def test_standard_input_rows_are_reshaped_to_frames(frames, monkeypatch, width):
    monkeypatch.setattr("radarshot.io.readers.text.CHUNK_BYTES", 700)
    lines = "".join(",".join(map(str, row)) + "\n" for row in frames.reshape(-1, width))

    def load_stream(text, **options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(text.encode()))))
        return list(load_batches("-", **options))

    batches = load_stream(lines, domain="fmcw", axes="frames,antennas=4,samples=64")
    assert len(batches) == 12
    assert_array_equal(Echoes.concatenate(batches).values, frames)
    earlier = Echoes(frames, domain="fmcw") if width == 256 else batches[0]
    assert_array_equal(Echoes.concatenate(load_stream(lines, like=recipe(earlier))).values, frames)
    if width == 64:
        with pytest.raises(ValueError, match="ends within a frame"):
            load_stream(lines + lines.partition("\n")[0], like=recipe(earlier))
