"""Impulse responses from gprMax: an A-scan, or a merged B-scan."""

import re
from typing import Any

import numpy as np

from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.exceptions import AmbiguousInputError, Option
from radarshot.io.lazy_arrays import read_array, translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock

# gprMax 4 stores the receivers of a subgrid, and its shorter time step, in a group of their own.
_FIELD = re.compile(r"(?:subgrids\.(?P<subgrid>.+)\.)?rxs\.(?P<receiver>rx\d+)\.(?P<component>\w+)")
_MAIN_GRID = "main"


def is_gprmax(attributes: dict[str, Any], arrays: dict[str, Any]) -> bool:
    """Return whether an HDF5 file is gprMax output."""
    return bool({"dt", "gprMax"} & attributes.keys()) and any(map(_FIELD.fullmatch, arrays))


def read_gprmax(attributes: dict[str, Any], arrays: dict[str, Any], options: ReadOptions) -> RawBlock:
    """Read one echo per trace, with a channel for each receiver and selected field component."""
    matches = _select_grid(list(filter(None, map(_FIELD.fullmatch, arrays))), options)
    matches.sort(key=lambda match: int(match["receiver"][2:]))
    receivers = list(dict.fromkeys(match["receiver"] for match in matches))
    traces: dict[str, dict[str, np.ndarray]] = {}
    for match in matches:
        traces.setdefault(match["component"], {})[match["receiver"]] = read_array(arrays[match[0]])
    peaks = {name: max(np.abs(trace).max(initial=0) for trace in traces[name].values()) for name in traces}
    measured = [name for name in traces if peaks[name] != 0]
    electric = [name for name in measured if name.startswith("E")] or measured
    selected = options.select_parameters(measured, max(electric, key=peaks.__getitem__, default="Ez"))
    pairs = [(receiver, name) for name in selected for receiver in traces[name]]
    omitted = [receiver for receiver in receivers if all(receiver != kept for kept, _ in pairs)]
    if omitted and not options.get("parameter"):
        raise AmbiguousInputError(
            t"the receiver {omitted[0]} has no {selected[0]}. Name the field components, as in "
            t"{Option('parameter', ','.join(electric))}."
        )
    with translate_parser_errors("gprMax file"):
        # A merged file holds samples × traces.
        values = np.stack([np.atleast_2d(traces[name][receiver].T) for receiver, name in pairs], 1)
        time_step = float(arrays[matches[0][0]].parent.parent.parent.attrs["dt"])
    return RawBlock(
        values=values,
        origin=Origin.INSTRUMENT,
        axes=("frames", "channels", "samples"),
        domain="time",
        cell_size=SPEED_OF_LIGHT * time_step / 2,
        channel_names=tuple(map(":".join, pairs)) if len(pairs) > 1 else None,
        notes={
            "parameter": f"{','.join(selected)} of {', '.join(measured)}",
            "time step": f"{time_step * 1e12:.4g} ps",
        }
        | ({"receivers not read": ", ".join(omitted)} if omitted else {}),
    ).with_quantity("field_component", selected)


def _select_grid(matches: list[re.Match[str]], options: ReadOptions) -> list[re.Match[str]]:
    grids: dict[str, list[re.Match[str]]] = {}
    for match in matches:
        grids.setdefault(match["subgrid"] or _MAIN_GRID, []).append(match)
    key = options.use("key") or (next(iter(grids)) if len(grids) == 1 else None)
    if key not in grids:
        raise AmbiguousInputError(
            t"the file has the grids {', '.join(grids)}. Select one, as in {Option('key', min(grids))}."
        )
    return grids[key]
