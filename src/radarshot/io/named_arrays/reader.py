"""Convert the variables of a file to blocks of echoes."""

import re
from collections.abc import Iterator

from radarshot.exceptions import AmbiguousInputError, Option
from radarshot.io.field_names import ECHO_ROLES, get_role, split_complex_part, split_polarization
from radarshot.io.lazy_arrays import read_array
from radarshot.io.named_arrays.metadata import build_block
from radarshot.io.named_arrays.schema import (
    UNNAMED,
    Roles,
    Variables,
    are_polarizations,
    classify_variable,
    find_echo_keys,
    format_variables,
    get_leaf_name,
)
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.tables.columns import is_column_index
from radarshot.io.tables.schema import mask_numbers


def read_named_arrays(variables: Variables, options: ReadOptions) -> Iterator[RawBlock]:
    """Yield one block for each variable of echoes."""
    variables = _join_complex_parts(variables, options) if len(variables) > 1 else variables
    _check_keys_exist(variables, options)
    roles = {name: classify_variable(name, array, options) for name, array in variables.items()}
    keys = find_echo_keys(variables, roles, options)
    label_depth = _find_label_depth(keys) if len(keys) > 1 else None
    for key in keys:
        metadata_roles = {
            name: "other" if _is_metadata_of_another(name, key, variables, options) else role
            for name, role in roles.items()
            if name not in keys
        }
        is_cell = len(keys) > 1 and get_leaf_name(key).isdigit()
        cell_metadata = _select_cell_metadata(key, variables, metadata_roles) if is_cell else {}
        block = build_block(key, {**variables, **cell_metadata}, metadata_roles, options)
        if block.polarization is None and (len(keys) > 1 or options.polarization):
            block = block.replace(polarization=split_polarization(get_leaf_name(key))[0])
        if len(keys) > 1 and block.labels is None and not are_polarizations(keys):
            if label_depth is None:
                raise AmbiguousInputError(
                    f"in names such as {key}, the last number may identify a target or an echo. "
                    "Save one array per target, or one array of all echoes and one of their labels."
                )
            block = block.replace(labels=_split_key(key)[label_depth])
        yield block.add_notes({"read": ", ".join(keys)}) if len(variables) > 1 else block


def _check_keys_exist(variables: Variables, options: ReadOptions) -> None:
    keys = {} if UNNAMED in variables else {"label_key": options.use("label_key")}
    if options.group_key and not is_column_index(options.group_key) and options.label_file is None:
        keys["group_key"] = options.group_key
    for option, key in keys.items():
        if key not in (None, "none") and key not in variables:
            raise AmbiguousInputError(
                t"there is no variable {key!r} for {Option(option)}, only {format_variables(variables)}."
            )


def _is_metadata_of_another(name: str, key: str, variables: Variables, options: ReadOptions) -> bool:
    """Return True for `van.azimuth` and the key `T72.hrrp` if `van.hrrp` exists. An axis may be shared."""
    sibling = f"{name.rpartition('.')[0]}.{get_leaf_name(key)}"
    is_per_echo = get_role(get_leaf_name(name)) in ECHO_ROLES
    is_explicit = name in (options.label_key, options.group_key)
    return is_per_echo and not is_explicit and sibling != key and sibling in variables


def _select_cell_metadata(key: str, variables: Variables, roles: Roles) -> Variables:
    """Where each element of a cell array is one target, select its entry of the labels and groups."""
    prefix = key.removesuffix(get_leaf_name(key))
    cells = sorted((name for name in variables if name.removeprefix(prefix).isdigit()), key=len)
    return {
        name: read_array(variables[name])[[cells.index(key)]]
        for name, role in roles.items()
        if role in ("labels", "groups") and variables[name].shape == (len(cells),)
    }


def _split_key(key: str) -> list[str]:
    """Return the components of a dotted name, innermost first and without a polarization."""
    return [split_polarization(part)[1] for part in reversed(key.split("."))]


def _find_label_depth(keys: list[str]) -> int | None:
    """Return the innermost component in which the keys differ, or None if it may be a serial number."""
    levels = [set(level) for level in zip(*map(_split_key, keys), strict=False)]
    inner, *outer = [depth for depth, level in enumerate(levels) if len(level) > 1] or [0]
    starts_at_one = any(re.fullmatch(r"\D*0*1", part) for part in levels[inner])
    return None if outer and starts_at_one and len(set(map(mask_numbers, levels[inner]))) == 1 else inner


def _join_complex_parts(variables: Variables, options: ReadOptions) -> Variables:
    """Replace pairs such as I and Q, or S_re and S_im, with one complex variable."""
    joined = dict(variables)
    names = {split_complex_part(name): name for name in variables if name != options.key}
    for (part, quantity), real_name in names.items():
        if part == "real" and (imaginary_name := names.get(("imaginary", quantity))):
            real, imaginary = variables[real_name], variables[imaginary_name]
            if real.shape == imaginary.shape and {real.dtype.kind, imaginary.dtype.kind} <= set("iuf"):
                del joined[real_name], joined[imaginary_name]
                joined[f"{real_name}+j{imaginary_name}"] = read_array(real) + 1j * read_array(imaginary)
    return joined
