"""Recordings of Acconeer's A121 and A212 pulsed radars, from its Exploration Tool."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from radarshot.exceptions import AmbiguousInputError, FileFormatError, Option
from radarshot.io.lazy_arrays import find_iq_fields, format_shape, map_rows, translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.io.readers.binary_records import list_bits, name_antenna_pairs

CARRIER_FREQUENCY = 60.5e9

# An A121 group has an entry for each sensor. An A212 group has none.
_FRAMES = re.compile(
    r"(?P<session>(?:.*\.)?session[^.]*)\.group_(?P<group>\d+)(?P<entry>\.entry_\d+)?(?=\.result\.frame$)"
)
# The meters per point of the A212, whose recordings do not store it.
_A212_BASE_STEP = 0.0025
# The settings of a subsweep that change its echoes.
_SETTINGS = ("receiver_gain", "profile", "phase_enhancement")
# The number of timestamps that give the frame rate.
_TICK_COUNT = 1000


class _Subsweep(NamedTuple):
    """A range segment of a sweep. Lengths are in meters, and only the A212 has antenna pairs."""

    start: float
    step: float
    point_count: int
    antenna_pairs: tuple[str, ...]
    is_loopback: bool
    settings: dict[str, Any]

    @property
    def column_count(self) -> int:
        return self.point_count * max(len(self.antenna_pairs), 1)


def is_acconeer(attributes: dict[str, Any], arrays: dict[str, Any]) -> bool:
    """Return whether an HDF5 file is an A121 or A212 recording."""
    return any(
        f"{match['session']}.session_config" in arrays for match in map(_FRAMES.match, arrays) if match
    )


def read_acconeer(attributes: dict[str, Any], arrays: dict[str, Any], options: ReadOptions) -> RawBlock:
    """Read complex range profiles as frames × sweeps × channels × points."""
    entries = [entry for name in arrays if (entry := _FRAMES.match(name))]
    if (key := options.use("key")) is not None:
        entries = [entry for entry in entries if key in (entry[0], entry.string)] or entries
    with translate_parser_errors("Acconeer recording"):
        (subsweeps, timing), *others = [_read_config(arrays, entry) for entry in entries]
    are_different = len({e["session"] for e in entries}) > 1 or any(other[0] != subsweeps for other in others)
    if (
        are_different
        or (others and not entries[0]["entry"])
        or key not in (None, entries[0][0], entries[0].string)
    ):
        raise AmbiguousInputError(
            t"the file has the recordings {', '.join(entry[0] for entry in entries)}. "
            t"Select one, as in {Option('key', entries[0][0])}."
        )
    frames = [arrays[entry.string] for entry in entries]
    column_counts = [subsweep.column_count for subsweep in subsweeps]
    if any(array.ndim != 3 or array.shape != (*frames[0].shape[:2], sum(column_counts)) for array in frames):
        raise FileFormatError(
            f"frames of {format_shape(frames[0].shape)} lack the configured {sum(column_counts)} points."
        )
    if not all(find_iq_fields(array.dtype) or array.dtype.kind == "c" for array in frames):
        raise FileFormatError(f"the frames hold {frames[0].dtype}, not I and Q. Copy or save the file again.")
    indices = _select_subsweeps(subsweeps, options)
    is_selected = np.isin(np.repeat(range(len(subsweeps)), column_counts), indices)
    selected = [subsweeps[index] for index in indices]
    antenna_pairs = selected[0].antenna_pairs

    def arrange_channels(*sensors: np.ndarray) -> np.ndarray:
        if not antenna_pairs:
            return np.stack(sensors, 2)[..., is_selected]
        columns = sensors[0][..., is_selected]  # The antenna pair varies faster than the point.
        point_count = columns.shape[2] // len(antenna_pairs)
        return columns.reshape(*columns.shape[:2], point_count, len(antenna_pairs)).swapaxes(2, 3)

    ranges = np.concatenate([part.start + part.step * np.arange(part.point_count) for part in selected])
    is_uniform = np.allclose(np.diff(ranges), selected[0].step)
    note = "; ".join(f"{s.point_count} points from {s.start:.3g} m, {s.step:.3g} m apart" for s in selected)
    sensor = {
        name: ", ".join(str(part.settings.get(name)) for part in selected) for name in selected[0].settings
    }
    return RawBlock(
        values=map_rows(arrange_channels, *frames),
        origin=Origin.INSTRUMENT,
        axes=("frames", "chirps", "channels", "samples"),
        domain="range",
        gain="keep",
        cell_size=selected[0].step if is_uniform else None,
        range_start=selected[0].start if is_uniform else None,
        channel_names=antenna_pairs or None,
        sensor=sensor if is_uniform else sensor | {"ranges": note},
        carrier_frequency=CARRIER_FREQUENCY,
        notes={"ranges": note if is_uniform else f"{note}. For a uniform axis, select one with `parameter`"},
        **timing,
    )


def _select_subsweeps(subsweeps: list[_Subsweep], options: ReadOptions) -> list[int]:
    """Return the indices that `parameter` selects. The default omits loopback (calibration) subsweeps."""
    names = [str(index + 1) for index in range(len(subsweeps))]
    default = [name for name, part in zip(names, subsweeps, strict=True) if not part.is_loopback] or names
    indices = sorted({names.index(name) for name in options.select_parameters(names, ",".join(default))})
    if len({subsweeps[index].antenna_pairs for index in indices}) > 1:
        raise AmbiguousInputError(
            t"the subsweeps {', '.join(names)} use different antennas. "
            t"Select one, as in {Option('parameter', default[0])}."
        )
    return indices


def _read_config(arrays: dict[str, Any], entry: re.Match[str]) -> tuple[list[_Subsweep], dict[str, Any]]:
    """Return the subsweeps of one sensor, and its `pulse_interval` and `frame_interval`."""

    def read_json(name: str) -> Any:
        return json.loads(arrays[name][()])

    session, group = read_json(f"{entry['session']}.session_config"), int(entry["group"])
    if entry["entry"]:
        metadata = read_json(f"{entry[0]}.metadata")
        config = session["groups"][group][str(arrays[f"{entry[0]}.sensor_id"][()])]
        base_step, max_sweep_rate = metadata["base_step_length_m"], metadata.get("max_sweep_rate")
    else:
        config, base_step = session["sensor_configs"][group], _A212_BASE_STEP
        max_sweep_rate = np.max(arrays.get(f"{entry[0]}.result.measured_sweep_rate", [0])[:1], initial=0)
    subsweeps = [
        _Subsweep(
            float(part["start_point"] * base_step),
            float(part["step_length"] * base_step),
            int(part["num_points"]),
            name_antenna_pairs(*(list_bits(part.get(f"{side}_antenna_mask", 0)) for side in ("tx", "rx"))),
            bool(part.get("enable_loopback")),
            {name: part[name] for name in _SETTINGS if name in part},
        )
        for part in config["subsweeps"]
    ]
    # Without a configured rate, the sensor runs as fast as it can. The timestamps give the true frame rate.
    sweep_rate = float(config.get("sweep_rate") or max_sweep_rate or 0)
    ticks = np.diff(arrays.get(f"{entry[0]}.result.tick", [])[:_TICK_COUNT])
    tick_rate = read_json("server_info")["ticks_per_second"] if "server_info" in arrays else 1e6
    frame_interval = float(np.median(ticks)) / tick_rate if len(ticks) else 0
    return subsweeps, {
        "pulse_interval": 1 / sweep_rate if sweep_rate > 0 else None,
        "frame_interval": frame_interval if frame_interval > 0 else None,
    }
