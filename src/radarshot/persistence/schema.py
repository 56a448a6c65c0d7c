"""The mapping between fitted state and the named tensors of a file.

State is a tree (see `radarshot.arrays`). Each leaf is stored under the dotted path of its keys. A record
type declares its keys with `file_keys`, so renaming a field cannot change a file.
"""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from types import NoneType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from radarshot.arrays import Array, build_node, get_children, get_field_names, select_by_prefix

# safetensors has no complex128, so a complex leaf gains a last axis (real, imaginary) and this suffix.
COMPLEX_SUFFIX = ":complex"


def file_keys[Record: type](*keys: str) -> Callable[[Record], Record]:
    """Declare the file key of each field of a dataclass or NamedTuple, in the order of the fields.

    A released key changes only with a new format version and a migration.
    """

    def decorator(record_type: Record) -> Record:
        keys_by_field = dict(zip(get_field_names(record_type), keys, strict=True))
        record_type._file_keys = keys_by_field  # type: ignore[attr-defined]
        return record_type

    return decorator


def flatten(tree: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """Return the leaves of `tree` by dotted key, as arrays that safetensors can store. None is omitted."""
    if (children := get_children(tree)) is not None:
        keys = _get_file_keys(type(tree))
        parts = (flatten(child, _join_keys(prefix, keys.get(name, name))) for name, child in children.items())
        return {path: leaf for part in parts for path, leaf in part.items()}
    if tree is None:
        return {}
    if np.iscomplexobj(tree):
        return {prefix + COMPLEX_SUFFIX: np.stack([tree.real, tree.imag], -1)}
    return {prefix: np.frombuffer(tree.encode(), np.uint8) if isinstance(tree, str) else np.asarray(tree)}


def unflatten(tree_type: Any, tensors: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """Invert `flatten`, following the annotations of `tree_type`."""
    origin, arguments = get_origin(tree_type), get_args(tree_type)
    if origin is Union:
        is_stored = prefix in tensors or prefix + COMPLEX_SUFFIX in tensors or _list_keys(tensors, prefix)
        (tree_type,) = (argument for argument in arguments if argument is not NoneType)
        return unflatten(tree_type, tensors, prefix) if is_stored else None
    if origin is dict:
        # The keys of a dict of arrays may contain dots, as the names of weights do.
        keys = _list_keys(tensors, prefix, recursive=arguments[1] in (Any, Array, np.ndarray))
        child_types = dict.fromkeys(keys, arguments[1])
    elif origin in (tuple, list):
        if origin is list or arguments[-1] is ...:
            arguments = arguments[:1] * len(_list_keys(tensors, prefix))
        child_types = {str(index): argument for index, argument in enumerate(arguments)}
    elif _is_record(tree_type):
        hints = get_type_hints(tree_type)
        child_types = {name: hints[name] for name in get_field_names(tree_type)}
    elif prefix + COMPLEX_SUFFIX in tensors:
        parts = tensors[prefix + COMPLEX_SUFFIX]
        return parts[..., 0] + 1j * parts[..., 1]
    elif tree_type is str:
        return tensors[prefix].tobytes().decode()
    else:
        return tree_type(tensors[prefix].item()) if tree_type in (bool, int, float) else tensors[prefix]
    keys_by_field = _get_file_keys(origin or tree_type)
    children = {
        name: unflatten(child_type, tensors, _join_keys(prefix, keys_by_field.get(name, name)))
        for name, child_type in child_types.items()
    }
    return build_node(origin or tree_type, children)


def _is_record(node_type: Any) -> bool:
    return is_dataclass(node_type) or hasattr(node_type, "_fields")


def _get_file_keys(node_type: Any) -> Mapping[str, str]:
    """Return the declared keys by field name. Another package's record may use its field names."""
    keys = getattr(node_type, "_file_keys", None)
    if keys is None and _is_record(node_type) and node_type.__module__.startswith("radarshot."):
        raise TypeError(f"{node_type.__qualname__} is saved in files, so it must declare @file_keys.")
    return keys or {}


def _join_keys(prefix: str, key: str) -> str:
    return f"{prefix}.{key}" if prefix else key


def _list_keys(tensors: Mapping[str, np.ndarray], prefix: str, recursive: bool = False) -> list[str]:
    paths = (path.removesuffix(COMPLEX_SUFFIX) for path in select_by_prefix(tensors, prefix))
    return sorted({path if recursive else path.partition(".")[0] for path in paths})
