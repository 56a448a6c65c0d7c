import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from radarshot.io import load


def test_pickle_is_rejected_with_conversion_code(profiles):
    Path("a.pkl").write_bytes(pickle.dumps(profiles))
    with pytest.raises(ValueError, match=r"np.savez\('a.npz', .*pickle.load"):
        load("a.pkl")
    np.savez("b.npz", x=profiles, label=np.array(["a"] * 12, object))
    with pytest.raises(ValueError, match=r"b.npz: label holds pickled objects"):
        load("b.npz")


def test_pickle_with_a_touchstone_suffix_is_not_executed():
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    Path("a.s1p").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(ValueError, match="a.s1p"):
        load("a.s1p")
    assert not Path("ran").exists()


@pytest.mark.parametrize("form", ["array", "dict", "pair", "table", "table of arrays", "objects", "npy"])
def test_conversion_code_produces_a_loadable_file(profiles, labels, form):
    data = {
        "array": profiles,
        "pair": (profiles, labels),
        "table": pd.DataFrame(profiles).assign(label=labels),
        "table of arrays": pd.DataFrame({"hrrp": list(profiles), "label": labels}),
    }.get(form, {"hrrp": profiles, "label": np.array(labels, object), "settings": {"fc": 9e9, "note": None}})
    Path("a.pkl").write_bytes(pickle.dumps(data))
    np.savez("a.npz", x=profiles, label=np.array(labels, object), note=None)
    if form == "npy":
        np.save("a.npy", data)
    with pytest.raises(ValueError, match="convert it") as caught:
        load({"objects": "a.npz", "npy": "a.npy"}.get(form, "a.pkl"))
    exec(str(caught.value).partition("convert it: ")[2], {})
    echoes = load("a-plain.npz")
    assert_array_equal(echoes.values, profiles)
    assert form == "array" or echoes.labels.tolist() == labels


def test_object_arrays_raise_only_if_needed(profiles):
    np.savez("a.npz", x=profiles, note=None, settings={"fc": 9e9})
    assert load("a.npz").notes["not read"] == "note, settings"
    np.savez("b.npz", x=np.array([profiles[0], profiles[1, 1:], *profiles], object), volts=profiles[0, :14])
    with pytest.raises(ValueError, match="x holds pickled objects"):
        load("b.npz")
