"""The mapping between trees and named tensors."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

from radarshot.arrays import Array, to_torch
from radarshot.persistence.schema import file_keys, flatten, unflatten


def test_a_tree_survives_flattening():
    class Inner(NamedTuple):
        name: str
        phase: Array | None

    class Outer(NamedTuple):
        many: list[Inner]
        pair: tuple[int, bool]
        weights: dict[str, Array]

    inners = [Inner(f"歼-{index}", np.array([index * 1j]) if index % 2 else None) for index in range(12)]
    tree = Outer(inners, (3, True), {"layer.0.weight": np.ones(1)})
    assert unflatten(Outer, flatten(tree)) == tree
    assert to_torch(tree).weights["layer.0.weight"] == torch.ones(1)


def test_renaming_a_field_does_not_change_its_key():
    @file_keys("width")
    class Before(NamedTuple):
        width: int

    @file_keys("width")
    class After(NamedTuple):
        cell_count: int

    assert unflatten(After, flatten(Before(3))).cell_count == 3


def test_a_radarshot_record_must_declare_its_keys():
    class Undeclared(NamedTuple):
        width: int

    Undeclared.__module__ = "radarshot.example"
    with pytest.raises(TypeError, match="must declare"):
        flatten(Undeclared(3))
