"""Recordings of Acconeer's A111 pulsed radar, from its Exploration Tool, in .h5 or .npz files."""

import json
from typing import Any

import numpy as np

from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import format_shape, map_rows, translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.io.readers.acconeer import CARRIER_FREQUENCY

_MODES = ("envelope", "power_bins", "iq", "sparse")
# The name in `Echoes.sensor` of each setting that changes the echoes.
_SETTINGS = {
    "gain": "receiver_gain",
    "profile": "profile",
    "noise_level_normalization": "noise_normalization",
}
# The sparse service's samples are offset binary.
_SPARSE_OFFSET = 2**15


def is_a111(attributes: dict[str, Any], arrays: dict[str, Any]) -> bool:
    """Return whether a file is an A111 recording."""
    return arrays.keys() >= {"mode", "data", "session_info", "sensor_config_dump"}


def read_a111(attributes: dict[str, Any], arrays: dict[str, Any], options: ReadOptions) -> RawBlock:
    """Read range profiles as frames × sensors × points. The sparse service has sweeps of signed samples."""
    with translate_parser_errors("A111 recording"):
        mode, frames = _read_text(arrays["mode"]).lower(), arrays["data"]
        session, config = (
            dict(json.loads(_read_text(arrays[n]))) for n in ("session_info", "sensor_config_dump")
        )
        is_sparse = mode == "sparse"
        axes = ("frames", "channels", "chirps", "samples") if is_sparse else ("frames", "channels", "samples")
        if (
            mode not in _MODES
            or frames.ndim != len(axes)
            or frames.dtype.kind not in "uifc"
            or not frames.size
        ):
            raise FileFormatError(
                f"{format_shape(frames.shape)} of {frames.dtype} is not A111 data in the mode {mode!r}."
            )
        start, point_count = float(session["range_start_m"]), frames.shape[-1]
        if mode == "power_bins":  # Each bin is a mean over an equal part of the range.
            step = session["range_length_m"] / point_count
            start += step / 2
        else:
            step = float(session.get("step_length_m") or session["range_length_m"] / (point_count - 1))
        # Early versions of the tool subtracted the offset themselves.
        if is_sparse and frames[:1].mean() > _SPARSE_OFFSET / 2:
            frames = map_rows(lambda rows: rows.astype(np.float32) - _SPARSE_OFFSET, frames)
        sensor_names = tuple(f"sensor {number}" for number in config.get("sensor", ()))
        sweep_rate, frame_rate = session.get("sweep_rate"), config.get("update_rate")
        return RawBlock(
            values=frames,
            origin=Origin.INSTRUMENT,
            axes=axes,
            domain="time" if is_sparse else "range",
            gain="keep",
            cell_size=step,
            range_start=start,
            channel_names=sensor_names if len(sensor_names) == frames.shape[1] > 1 else None,
            sensor={"mode": mode} | {name: config[key] for key, name in _SETTINGS.items() if key in config},
            carrier_frequency=CARRIER_FREQUENCY,
            pulse_interval=1 / sweep_rate if sweep_rate else None,
            frame_interval=1 / frame_rate if frame_rate else None,
        )


def _read_text(array: Any) -> str:
    text = np.asarray(array[()]).item()
    return text.decode() if isinstance(text, bytes) else str(text)
