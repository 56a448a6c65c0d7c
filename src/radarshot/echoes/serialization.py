"""The JSON form of the metadata that format 3 added to files of echoes and to recognizers."""

from collections.abc import Mapping
from typing import Any

from radarshot.echoes.calibration import Calibration
from radarshot.echoes.echoes import Echoes

# File keys. They are also the names of public arguments of `Echoes`.
_KEYS = (
    "range_start",
    "channel_names",
    "sensor",
    "pulses_per_frame",
    "pulse_interval",
    "frame_interval",
    "carrier_frequency",
)


def serialize_metadata(echoes: Echoes) -> dict[str, Any]:
    """Return the range start, channel names, sensor settings, slow-time sampling and calibrations."""
    calibrations = echoes.spec.calibrations
    document = {key: getattr(echoes, key) for key in _KEYS}
    document["pulse_counts"] = None if echoes.pulse_counts is None else echoes.pulse_counts.tolist()
    document["calibrations"] = [calibration.to_dict() for calibration in calibrations]
    if len(calibrations) > 1:
        indices = {id(calibration): index for index, calibration in enumerate(calibrations)}
        document["calibration_indices"] = [indices[id(one)] for one in echoes._expand_calibrations()]
    return document


def deserialize_metadata(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `Echoes` that `serialize_metadata` stored."""
    arguments = {key: document.get(key) for key in (*_KEYS, "pulse_counts")}
    calibrations = [Calibration.from_dict(one) for one in document["calibrations"]]
    if indices := document.get("calibration_indices"):
        return arguments | {"calibration": [calibrations[index] for index in indices]}
    return arguments | {"calibration": calibrations[0] if calibrations else None}
