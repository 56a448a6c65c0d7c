import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from radarshot.io import load


def test_header_series_become_channels_and_iq_pairs(frames, labels):
    table = pd.DataFrame({f"rx{a}_{n}": frames[:, a, n] for n in range(64) for a in range(4)})
    table.assign(label=labels, day=3).to_csv("a.csv", index=False)
    echoes = load("a.csv", domain="fmcw", group_key="day")
    assert_array_equal(echoes.values, frames)
    assert (echoes.labels.tolist(), echoes.groups[0]) == (labels, "3")
    pd.DataFrame({f"{p}{n}": frames[:, a, n] for n in range(64) for a, p in enumerate("QI")}).to_csv("b.csv")
    assert_array_equal(load("b.csv", domain="time").values, frames[:, 1] + 1j * frames[:, 0])


def test_competing_label_columns_are_ambiguous(profiles, labels, load_with_hint):
    cells = pd.DataFrame(profiles).add_prefix("c")
    cells.assign(type="measured", vehicle=labels).to_csv("a.csv", index=False)
    cells.assign(site_name="north", vehicle=[1, 2, 3] * 4).to_csv("b.csv", index=False)
    np.savez("a.npz", x=profiles, name="trial 3", vehicle=labels)
    assert load_with_hint("a.csv", "vehicle or type").labels.tolist() == labels
    assert load_with_hint("b.csv", "vehicle or site_name").labels.tolist() == ["1", "2", "3"] * 4
    assert load_with_hint("a.npz", "several of these").labels.tolist() == labels
    cells.assign(target="ground", vehicle=labels).to_csv("d.csv", index=False)
    assert load_with_hint("d.csv", "vehicle or target").labels.tolist() == labels
    cells.assign(taken="2024-05-01 10:00", file="a.mat").to_csv("c.csv", index=False)
    assert load("c.csv").labels is None
