"""Recordings of Infineon's BGT60 FMCW sensors, from Radar Fusion GUI or ifxdaq."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.echoes.axis import SPEED_OF_LIGHT
from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import format_shape, map_rows, translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.io.readers.binary_records import name_antenna_pairs
from radarshot.io.readers.npy import open_npy, read_numpy

# The name in `Echoes.sensor` of each setting that changes the echoes.
_SETTINGS = {
    "start_frequency_Hz": "start_frequency",
    "end_frequency_Hz": "end_frequency",
    "sample_rate_Hz": "sample_rate",
    "hp_cutoff_Hz": "high_pass_cutoff",
    "aaf_cutoff_Hz": "low_pass_cutoff",
    "if_gain_dB": "receiver_gain",
    "tx_power_level": "transmit_power",
}


def read_infineon(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read radar.npy as frames × antennas × chirps × samples, as the config.json beside it describes it.

    Without such a configuration, or with the option `axes`, the file is a generic NumPy array.
    """
    config_path = path.with_name("config.json")
    text = config_path.read_bytes() if config_path.is_file() else b""
    if options.get("axes") or b"fmcw_single_shape" not in text:
        yield from read_numpy(path, options)
        return
    with translate_parser_errors("Infineon config.json"):
        frame_shape, fields = _parse_config(json.loads(text)["device_config"]["fmcw_single_shape"])
    with path.open("rb") as stream:
        frames = open_npy(stream, path.stat().st_size, path)
        if frames.shape[1:] != frame_shape or frames.dtype.kind not in "uif":
            raise FileFormatError(
                f"config.json describes real frames of {format_shape(frame_shape)} (antennas × chirps × "
                f"samples), but the array is {format_shape(frames.shape)} of {frames.dtype}. "
                "Restore the config.json of this recording."
            )
        yield RawBlock(
            values=map_rows(lambda rows: rows.astype(np.float32), frames),
            origin=Origin.INSTRUMENT,
            axes=("frames", "channels", "chirps", "samples"),
            domain="fmcw",
            **fields,
        )


def _parse_config(config: dict[str, Any]) -> tuple[tuple[int, int, int], dict[str, Any]]:
    """Return the shape of a frame, and the fields of `RawBlock` that the configuration gives."""
    # Time-division multiplexing alternates the two transmitters, whatever `tx_antennas` lists.
    transmitters = [1, 2] if config.get("mimo_mode") == "tdm" else config.get("tx_antennas", [1])[:1]
    names = name_antenna_pairs(transmitters, config["rx_antennas"])
    start, end = config["start_frequency_Hz"], config["end_frequency_Hz"]
    return (len(names), int(config["num_chirps_per_frame"]), int(config["num_samples_per_chirp"])), {
        "cell_size": SPEED_OF_LIGHT / (2 * abs(end - start)),
        "range_start": 0.0,
        "channel_names": names,
        "sensor": {name: config[key] for key, name in _SETTINGS.items() if key in config},
        "carrier_frequency": (start + end) / 2,
        "pulse_interval": float(config.get("chirp_repetition_time_s", 0)) or None,
        "frame_interval": float(config.get("frame_repetition_time_s", 0)) or None,
    }
