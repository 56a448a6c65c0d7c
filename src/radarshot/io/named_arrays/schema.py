"""Classify the variables of a file, and find those that hold the echoes."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, Message, Option
from radarshot.io.field_names import find_uniform_step, get_role, split_polarization
from radarshot.io.lazy_arrays import find_iq_fields, format_shape, read_array
from radarshot.io.options import ReadOptions
from radarshot.io.tables.columns import is_integer, is_one_hot
from radarshot.utils.formatting import format_list
from radarshot.utils.limits import MAX_CELLS

Variables = Mapping[str, Any]
Roles = Mapping[str, str | None]

# The key of the only array in a file that has no variable names.
UNNAMED = "the array"

# An array of at most this many elements, such as a rotation matrix, is a setting if a larger one exists.
_MAX_SETTING_SIZE = 9


@dataclass(frozen=True)
class UnreadableVariable:
    """A variable that cannot be read. Its `reason` is raised only if the variable is needed."""

    reason: Message | str
    shape: tuple[int, ...] = ()
    size: int = 0
    dtype = np.dtype(object)


def get_leaf_name(name: str) -> str:
    """Return a dotted name without the enclosing structs or groups."""
    return name.rpartition(".")[2]


def get_squeezed_shape(array: Any) -> tuple[int, ...]:
    """Return the shape without the axes of length 1, which MATLAB gives even to a scalar."""
    return tuple([length for length in array.shape if length != 1])


def format_variables(variables: Variables) -> str:
    """List the names and shapes of variables."""
    items = [f"{name} ({format_shape(array.shape)})" for name, array in variables.items()]
    return format_list(items, 20) or "nothing"


def _is_numeric(array: Any) -> bool:
    return array.size > 0 and (array.dtype.kind in "iufc" or find_iq_fields(array.dtype) is not None)


def classify_variable(name: str, array: Any, options: ReadOptions) -> str | None:
    """Return a variable's role, from its name if its contents agree. None means that it may be echoes."""
    role = {options.label_key: "labels", options.group_key: "groups"}.get(name)
    if role is None:
        role = get_role(get_leaf_name(name))
        is_overridden = {
            "labels": options.label_key or options.label_column is not None or options.label_file,
            "groups": options.group_key is not None,
        }
        if role == "labels" and not _is_label_array(name, array):
            role = None
        elif role and is_overridden.get(role):
            return "other"
    kind, rank = array.dtype.kind, len(get_squeezed_shape(array))
    if isinstance(array, UnreadableVariable) and (role in ("labels", "groups") or name == options.key):
        raise AmbiguousInputError(array.reason)
    if role in ("labels", "groups") or (role == "polarization" and kind in "SU"):
        return role
    if not _is_numeric(array) or role == "polarization" or (role == "log" and rank < 2):
        return "other"
    if role not in (None, "index", "log") and rank < 2 and kind in "iuf":
        return role
    if rank == 0:
        return "other"
    if rank == 1 and array.size <= MAX_CELLS and find_uniform_step(read_array(array).reshape(-1)):
        return "axis"
    return None


def _is_label_array(name: str, array: Any) -> bool:
    """Return whether the contents are labels. `y` and `target` are also common names for echoes."""
    if "label" in get_leaf_name(name).lower() or array.dtype.kind in "SUO":
        return True
    if array.dtype.kind not in "biuf" or array.ndim > 2 or array.size == 0:
        return False
    if len(get_squeezed_shape(array)) == 2:
        return is_one_hot(array[:1]) or (isinstance(array, np.ndarray) and is_one_hot(array.T))
    return bool(is_integer(read_array(array)).all())


def are_polarizations(keys: list[str]) -> bool:
    """Return whether the names differ only in their polarization, as CoHH and CoVV do."""
    polarizations, stems = zip(*map(split_polarization, keys), strict=True)
    return all(polarizations) and len(set(stems)) == 1


def find_echo_keys(variables: Variables, roles: Roles, options: ReadOptions) -> list[str]:
    """Return the variables that `key` selects, or else the only one that can be echoes."""
    candidates = [name for name, role in roles.items() if role is None]
    if UNNAMED not in variables and (key := options.use("key")) is not None:
        keys = [key] if key in variables else [name for name in candidates if fnmatchcase(name, key)]
        if not keys or not _is_numeric(variables[keys[0]]):
            raise AmbiguousInputError(
                t"{Option('key', key)} matches no numeric array. The file has {format_variables(variables)}."
            )
        return keys
    if len(variables) == 1 and candidates:
        return list(variables)
    # Settings, and vectors with one value per row or column of a matrix, are metadata.
    shapes = {name: get_squeezed_shape(variables[name]) for name in candidates}
    matrix_lengths = {length for shape in shapes.values() if len(shape) > 1 for length in shape}
    candidates = [
        name
        for name in candidates
        if (size := variables[name].size) > _MAX_SETTING_SIZE
        and (len(shapes[name]) > 1 or size not in matrix_lengths)
    ] or candidates
    if len(candidates) > 1 and "x" in candidates and ("label" in variables or "domain" in variables):
        return ["x"]
    if len(candidates) > 1 and not are_polarizations(candidates):
        largest = max(candidates, key=lambda name: variables[name].size)
        listed = format_variables({name: variables[name] for name in candidates})
        raise AmbiguousInputError(
            t"several arrays could be the echoes: {listed}. Select one, as in {Option('key', largest)}, "
            t"or set {Option('key', '*')} if each is one target."
        )
    if not matrix_lengths:
        _check_unreadable_variables(candidates, variables)
    if not candidates and UNNAMED in variables:
        raise InvalidInputError("the array is text, a scalar or a linear ramp, not echoes. Save it again.")
    if not candidates:
        raise AmbiguousInputError(
            t"no array looks like echoes. The file has {format_variables(variables)}. Set {Option('key')}."
        )
    return candidates


def _check_unreadable_variables(vectors: list[str], variables: Variables) -> None:
    """Raise if an unreadable variable is larger than the candidate vector, which is then likely a log."""
    length = variables[vectors[0]].size if vectors else 0
    for name, array in variables.items():
        if array.dtype.kind in "OV" and not _is_numeric(array) and array.size >= length:
            reason = getattr(array, "reason", f"{name} holds records. Save the echoes as one numeric array.")
            hint = t"to load the vector, set {Option('key', vectors[0])}. Otherwise: " if vectors else ""
            raise AmbiguousInputError(hint, reason)
