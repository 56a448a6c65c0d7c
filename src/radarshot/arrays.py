"""Helpers for array-API code, which NumPy runs and torch differentiates.

A tree is an array, a plain value, or a dataclass, NamedTuple, tuple, list or dict of trees.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from radarshot.exceptions import MissingDependencyError
from radarshot.utils.numpy_tracer import TracedArray

type Array = Any
"""A NumPy array or a torch tensor."""


_NUMPY_TYPES = (np.ndarray, np.generic, TracedArray)


class _NumPy:
    """The NumPy namespace without the Python wrappers of common functions, which dominate on small arrays."""

    sum = staticmethod(partial(np.add.reduce, axis=None))
    max = staticmethod(partial(np.maximum.reduce, axis=None))
    min = staticmethod(partial(np.minimum.reduce, axis=None))

    def reshape(self, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return x.reshape(shape)

    def permute_dims(self, x: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        return x.transpose(axes)

    def take(self, x: np.ndarray, indices: np.ndarray, axis: int) -> np.ndarray:
        return x.take(indices, axis)

    def mean(self, x: np.ndarray, axis: Any = None, keepdims: bool = False) -> np.ndarray:
        if axis in (-1, x.ndim - 1):  # A dot product is several times faster than a sum.
            return self.vecdot(_get_mean_weights(x.shape[-1], x.dtype), x, keepdims=keepdims)
        total = self.sum(x, axis=axis, keepdims=keepdims)
        return total * (total.size / x.size)

    def stack(self, arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
        new_axis = (*[slice(None)] * (axis % (arrays[0].ndim + 1)), None)
        return np.concatenate([array[new_axis] for array in arrays], axis)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, getattr(np, name))
        return getattr(np, name)


NUMPY = _NumPy()


@lru_cache(maxsize=64)
def _get_mean_weights(count: int, dtype: np.dtype) -> np.ndarray:
    return np.full(count, 1 / count, np.result_type(dtype, np.float32))


def namespace(array: Array) -> Any:
    """Return the array-API namespace of `array`."""
    return NUMPY if isinstance(array, _NUMPY_TYPES) else import_module("array_api_compat.torch")


def get_export_target(array: Array) -> str | None:
    """Return "onnx" or "c" while export traces `array` through the NumPy namespace, and otherwise None."""
    return getattr(array, "export_target", None)


def asarray_like(constant: Any, array: Array) -> Array:
    """Convert `constant` to the library, dtype and device of `array`."""
    if isinstance(constant, TracedArray):
        return constant.astype(array.dtype, copy=False)
    if getattr(constant, "requires_grad", False):
        return constant.to(array)
    return namespace(array).asarray(constant, dtype=array.dtype, device=array.device)


def as_indices(constant: np.ndarray, array: Array) -> Array:
    """Convert integer indices to the library and device of `array`."""
    xp = namespace(array)
    return xp.asarray(constant, dtype=xp.int64, device=array.device)


def multiply_matrix(values: Array, matrix: Array) -> Array:
    """Compute `values @ matrix` as one product. NumPy would loop over the leading axes."""
    xp = namespace(values)
    flat = xp.reshape(values, (-1, values.shape[-1])) @ asarray_like(matrix, values)
    leading = (-1, *values.shape[1:])[:-1]  # A traced graph has a dynamic batch size.
    return xp.reshape(flat, (*leading, matrix.shape[1]))


def make_contiguous(array: Array) -> Array:
    """Return the values in row-major memory order, which matrix products need to be fast."""
    xp = namespace(array)
    return xp.reshape(xp.reshape(array, (-1,)), array.shape)


def roll_last_axis(array: Array, steps: int) -> Array:
    """Roll the last axis, ten times faster than `roll` on a small array."""
    return namespace(array).concat([array[..., -steps:], array[..., :-steps]], axis=-1)


def compute_squared_norms(vectors: Array) -> Array:
    """Map (..., features) to the squared Euclidean norms (..., 1)."""
    return namespace(vectors).vecdot(vectors, vectors)[..., None]


def require_torch(purpose: str) -> None:
    """Raise `MissingDependencyError`, with installation instructions, unless PyTorch is installed."""
    if find_spec("torch") is None:
        raise MissingDependencyError(
            f"{purpose} needs PyTorch. Without a GPU, install its small CPU build: "
            '`pip install "torch>=2.16" --index-url https://download.pytorch.org/whl/cpu`. '
            'With one: `pip install "torch>=2.16"`.'
        )


def map_tree[Tree](function: Callable[[Array], Any], tree: Tree) -> Tree:
    """Return the tree with `function` applied to each array."""
    if (children := get_children(tree)) is None:
        return function(tree) if getattr(tree, "ndim", None) is not None and not np.isscalar(tree) else tree
    return build_node(type(tree), {name: map_tree(function, child) for name, child in children.items()})


def to_torch[Tree](tree: Tree, device: Any = None) -> Tree:
    """Return the tree with its NumPy arrays copied to tensors."""
    torch = import_module("torch")
    return map_tree(lambda leaf: torch.tensor(leaf.copy(), device=device), tree)


def select_by_prefix(leaves: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Return the entries whose dotted key starts with `prefix`, with that prefix removed."""
    start = f"{prefix}." if prefix else ""
    return {path.removeprefix(start): leaf for path, leaf in leaves.items() if path.startswith(start)}


def get_field_names(record_type: Any) -> tuple[str, ...]:
    """Return the field names of a dataclass or NamedTuple."""
    if dataclasses.is_dataclass(record_type):
        return tuple(field.name for field in dataclasses.fields(record_type))
    return record_type._fields


def get_children(tree: Any) -> dict[str, Any] | None:
    """Return the children of a tree node by field name, key or index; None for a leaf."""
    if dataclasses.is_dataclass(tree) or hasattr(tree, "_fields"):
        return {name: getattr(tree, name) for name in get_field_names(type(tree))}
    if isinstance(tree, tuple | list):
        return {str(index): child for index, child in enumerate(tree)}
    return tree if isinstance(tree, dict) else None


def build_node(node_type: Any, children: dict[str, Any]) -> Any:
    """Invert `get_children`."""
    return node_type(children.values()) if node_type in (tuple, list) else node_type(**children)
