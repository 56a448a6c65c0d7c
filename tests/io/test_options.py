from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from radarshot.echoes import DOMAINS, GAINS
from radarshot.exceptions import (
    Option,
)
from radarshot.io import load, load_all
from radarshot.io.options import list_option_fields

HERTZ = np.linspace(8e9, 12e9, 64)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("missing.npz", {}, "path does not exist: missing.npz"),
        ("empty.npz", {}, "empty.npz: the file is empty"),
        ("a.png", {}, "does not read .png"),
        ("a.npy", {"scale": "log"}, "linear, db, power"),
        ("a.npy", {"sacle": "db"}, "Unknown option sacle"),
        ("a.npy", {"encoding": "klingon"}, "not a known encoding"),
    ],
)
def test_invalid_path_or_option_raises(profiles, name, options, message):
    np.save("a.npy", profiles)
    Path("empty.npz").touch()
    Path("a.png").write_text("picture")
    with pytest.raises(ValueError, match=message):
        load(name, **options)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("a.npy", "key", "x"),
        ("a.npy", "label_key", "y"),
        ("a.npy", "parameter", "S21"),
        ("a.npy", "decimal", "comma"),
        ("a.npy", "encoding", "gbk"),
        ("a.npy", "frequency_unit", "GHz"),
        ("a.npy", "polarization", "HH"),
        ("a.npy", "group_key", "day"),
        ("a.csv", "key", "x"),
        ("a.csv", "label_key", "y"),
        ("a.s1p", "label_column", "last"),
        ("a.s1p", "cell_columns", "1:"),
        ("a.s1p", "echoes_in", "columns"),
        ("a.s1p", "axes", "frames,samples"),
        ("a.s1p", "cell_size", 0.1),
        ("a.s1p", "frequency_unit", "MHz"),
        ("a.s1p", "band", (1e9, 2e9)),
        ("a.s1p", "domain", "time"),
        ("a.s1p", "scale", "db"),
    ],
)
def test_inapplicable_option_is_rejected(profiles, name, option, value):
    np.save("a.npy", profiles)
    np.savetxt("a.csv", profiles)
    np.savetxt("a.s1p", np.c_[HERTZ, profiles[:2].T], header="Hz S RI R 50")
    with pytest.raises(ValueError, match=f"{name}: .*{option}"):
        load(name, **{option: value})


def test_option_may_apply_to_one_of_several_paths(profiles):
    np.save("a.npy", profiles)
    pd.DataFrame(profiles).to_csv("a.csv", sep=";", decimal=",")
    for echoes in load_all(["a.npy", "a.csv"], decimal="comma"):
        assert_array_equal(echoes.values, profiles)


def test_choices_cover_every_domain_and_gain():
    choices = {option.name: option.metadata["metavar"] for option in list_option_fields()}
    assert (choices["domain"], choices["gain"]) == (tuple(DOMAINS), GAINS)


def test_reference_page_lists_every_option_and_choice():
    page = (Path(__file__).parents[2] / "docs/reference/load-options.md").read_text("utf-8")
    rows = {row.split("`")[1]: row for row in page.splitlines() if row.startswith("| `")}
    assert rows.keys() == {option.name for option in list_option_fields()} | {"like", "on_error"}
    for option in list_option_fields():
        assert f"`{Option(option.name).format_flag()}`" in rows[option.name]
        if isinstance(choices := option.metadata["metavar"], tuple):
            assert all(f"`{choice}`" in rows[option.name].lower() for choice in choices)
