"""Attach the labels, angles and axis that other variables give to an array of echoes."""

import re
from typing import Any

import numpy as np

from radarshot.exceptions import AmbiguousInputError, Option
from radarshot.io.field_names import (
    AXIS_ROLES,
    ECHO_ROLES,
    apply_axis,
    convert_angle,
    convert_to_meters,
    get_role,
    is_profile_name,
    is_weak_label_name,
)
from radarshot.io.lazy_arrays import read_array
from radarshot.io.named_arrays.orientation import orient_array
from radarshot.io.named_arrays.schema import (
    Roles,
    Variables,
    format_variables,
    get_leaf_name,
    get_squeezed_shape,
)
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.io.tables.columns import get_column_assumption, to_labels

# The scalar arguments of `Echoes` that a file may store under their own names, and their types.
DECLARED_FIELDS = {"domain": str, "gain": str, "pulses_per_frame": int} | dict.fromkeys(
    ("range_start", "carrier_frequency", "pulse_interval", "frame_interval"), float
)


def build_block(key: str, variables: Variables, roles: Roles, options: ReadOptions) -> RawBlock:
    """Return the echoes under `key` with the metadata of the other variables, whose roles are `roles`."""
    declared = _read_declared_fields(variables, roles)
    block = RawBlock(values=variables[key], origin=Origin.ARRAY, variable_name=key, **declared)
    block = orient_array(block, variables, roles, options)
    unread = [name for name in roles if name not in declared]
    for role in (*ECHO_ROLES, *AXIS_ROLES, "cell_size") if unread else ():
        echo_lengths = (1,) if role == "cell_size" else (1, block.values.shape[0])
        lengths = (block.sample_count,) if role in AXIS_ROLES else echo_lengths
        if (name := _find_variable(key, role, lengths, variables, roles, options)) is None:
            continue
        if updated := _apply_variable(block, role, name, read_array(variables[name]).squeeze(), options):
            block = updated.replace(**declared)
            unread.remove(name)
    if unread:
        block = block.add_notes({"not read": ", ".join(unread)})
    if block.axes is None and block.labels is None and block.frequency is None:
        return block.replace(assumptions=block.assumptions | get_column_assumption(options))
    return block


def _read_declared_fields(variables: Variables, roles: Roles) -> dict[str, Any]:
    declared: dict[str, Any] = {}
    for name, field_type in DECLARED_FIELDS.items():
        kinds = "SU" if field_type is str else "iuf"
        if name in roles and variables[name].size == 1 and variables[name].dtype.kind in kinds:
            value = read_array(variables[name])
            declared[name] = (
                value.astype(str).item().lower() if field_type is str else field_type(value.item())
            )
    if "channel_names" in roles and variables["channel_names"].dtype.kind in "SU":
        declared["channel_names"] = tuple(read_array(variables["channel_names"]).astype(str).ravel().tolist())
    if "pulse_counts" in roles and variables["pulse_counts"].dtype.kind in "iuf":
        declared["pulse_counts"] = read_array(variables["pulse_counts"]).astype(int).ravel()
    return declared


def _apply_variable(
    block: RawBlock, role: str, name: str, value: np.ndarray, options: ReadOptions
) -> RawBlock | None:
    """Return the block with the metadata in one variable, or None if the variable does not apply."""
    if role in ("labels", "groups"):
        if name == options.group_key:
            options.use("group_key")
        by_row = value.T if value.ndim == 2 and len(value) != block.values.shape[0] else value
        return block.replace(**{role: to_labels(by_row)}).add_notes({f"{role} from": name})
    if role == "polarization":
        return block.replace(polarization=value.astype(str))
    if role == "cell_size":
        return block.replace(cell_size=abs(convert_to_meters(get_leaf_name(name), float(value))) or None)
    if role not in AXIS_ROLES:
        return block.replace(**convert_angle(get_leaf_name(name), value))
    if role == "frequency" and is_profile_name(block.variable_name) and not options.domain:
        return None
    return apply_axis(block, get_leaf_name(name), value.reshape(-1), options)


def _find_variable(
    key: str, role: str, lengths: tuple[int, ...], variables: Variables, roles: Roles, options: ReadOptions
) -> str | None:
    """Return the variable that has `role` and one of `lengths`."""
    if not (candidates := [name for name in roles if roles[name] == role]):
        return None
    matches = [name for name in candidates if {*lengths} & {*(get_squeezed_shape(variables[name]) or (1,))}]
    if len(matches) > 1:
        # x_train belongs with y_train, and train.x with train.y.
        words = set(re.split(r"[._]", key.lower()))
        overlap = {name: len(words & set(re.split(r"[._]", name.lower()))) for name in matches}
        matches = [name for name in matches if overlap[name] == max(overlap.values())]
        matches = [
            name for name in matches if get_leaf_name(name) in (role, role.removesuffix("s"))
        ] or matches
    is_weak_match = role == "labels" and len(matches) == 1 and is_weak_label_name(get_leaf_name(matches[0]))
    if is_weak_match and not options.label_key and lengths[-1] > 1:
        texts = [n for n in roles if variables[n].dtype.kind in "SU" and not get_role(get_leaf_name(n))]
        matches = [name for name in texts if variables[name].size == lengths[-1]] + matches
    if role in ("labels", "groups") and len(matches) != 1:
        option = Option(f"{role.removesuffix('s')}_key", matches[0] if matches else "none")
        raise AmbiguousInputError(
            t"{key} has {lengths[-1]} echoes, and {'several' if matches else 'none'} of these could be their "
            t"{role}: {format_variables({name: variables[name] for name in matches or candidates})}. "
            t"Name the variable, or none, as in {option}."
        )
    if role == "frequency" and not matches and options.allows_sweeps and not is_profile_name(key):
        for name in candidates:
            is_sweep = get_leaf_name(name) == "frequency" or variables[key].dtype.kind == "c"
            if variables[name].size > 2 and is_sweep:
                raise AmbiguousInputError(
                    t"{key} has {lengths[0]} samples, but {name} has {variables[name].size} frequencies. "
                    t"Save one per sample or, for range profiles, set {Option('domain', 'range')}."
                )
    return matches[0] if matches else None
