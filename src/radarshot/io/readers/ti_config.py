"""The configuration of a TI mmWave sensor: the SDK's .cfg commands, or mmWave Studio's JSON."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from radarshot.echoes.axis import SPEED_OF_LIGHT
from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import translate_parser_errors
from radarshot.io.readers.binary_records import list_bits

# The directories that are searched: the recording's own, that of its class, and that of the data set.
_SEARCH_DEPTH = 3
# A larger file is not a configuration.
_MAX_CONFIG_BYTES = 2**20
# The sensor's chirp memory has this many entries.
_MAX_CHIRPS = 512
_SIGNATURE = re.compile(rb'^\s*profileCfg\s|"rlProfileCfg_t"', re.MULTILINE)
# The keys in the JSON file of the arguments of each command, in order. "" marks an unused argument.
_JSON_KEYS = {
    "profileCfg": (
        *("profileId", "startFreqConst_GHz", "idleTimeConst_usec", "adcStartTimeConst_usec"),
        *("rampEndTime_usec", "txOutPowerBackoffCode", "", "freqSlopeConst_MHz_usec", ""),
        *("numAdcSamples", "digOutSampleRate", "", "", "rxGain_dB"),
    ),
    "chirpCfg": (
        *("chirpStartIdx", "chirpEndIdx", "profileId", "startFreqVar_MHz", "freqSlopeVar_KHz_usec"),
        *("idleTimeVar_usec", "adcStartTimeVar_usec", "txEnable"),
    ),
    "frameCfg": ("chirpStartIdx", "chirpEndIdx", "numLoops", "numFrames", "framePeriodicity_msec"),
}

# The arguments of each occurrence of each command.
type _Commands = dict[str, list[list[float]]]


@dataclass(frozen=True, kw_only=True)
class TiConfig:
    """A frame is `loop_count` loops, and a loop has one chirp for each entry of `transmitters`.

    Args:
        path: The file.
        transmitters: For each chirp of a loop, its transmitters, as in "1" or "1+3".
        receivers: The enabled receivers, from 1.
        frame_count: The number of frames, or 0 if the sensor runs until it is stopped.
        lanes: The enabled LVDS lanes, from 1.
        is_q_first: Whether Q precedes I ("sample swap").
        is_interleaved: Whether the receiver varies faster than the sample.
        has_only_samples: Whether the LVDS stream has no headers or chirp parameters among its samples.
        max_range: The range in meters whose beat frequency equals the sample rate.
        block_fields: The fields of `RawBlock` that hold for raw samples and for range profiles.
    """

    path: Path = field(compare=False)
    transmitters: list[str]
    receivers: list[int]
    sample_count: int
    loop_count: int
    frame_count: int
    bit_count: int
    lanes: list[int]
    is_complex: bool
    is_q_first: bool
    is_interleaved: bool
    has_only_samples: bool
    max_range: float
    loop_interval: float | None
    block_fields: dict[str, Any]


def find_config(path: Path, stem: str) -> TiConfig | None:
    """Return the nearest configuration of a recording: the one named `stem`, or else the only one."""
    if not (paths := list_config_paths(path, stem)):
        return None
    configs = [_read_config(config_path) for config_path in paths]
    if any(config != configs[0] for config in configs):
        raise FileFormatError(
            f"{paths[0].parent} has different configurations: {', '.join(p.name for p in paths)}. "
            f"Name the right one {stem}{paths[0].suffix}, or remove the others."
        )
    return configs[0]


def list_config_paths(path: Path, stem: str) -> list[Path]:
    """Return the candidate configurations in the nearest directory that has any."""
    for directory in (path.parent.resolve() / path.name).parents[:_SEARCH_DEPTH]:
        named = (directory / f"{stem}{suffix}" for suffix in (".cfg", ".mmwave.json", ".json"))
        for candidates in (named, (p for pattern in ("*.cfg", "*.json") for p in directory.glob(pattern))):
            if paths := sorted(filter(_is_config, candidates)):
                return paths
    return []


def _is_config(path: Path) -> bool:
    is_readable = not path.name.startswith(".") and os.access(path, os.R_OK) and path.is_file()
    return (
        is_readable and path.stat().st_size < _MAX_CONFIG_BYTES and bool(_SIGNATURE.search(path.read_bytes()))
    )


def _read_config(path: Path) -> TiConfig:
    try:
        with translate_parser_errors("mmWave configuration"):
            text = path.read_text("utf-8-sig", "replace")
            return _build_config(path, _parse_json(text) if path.suffix == ".json" else _parse_commands(text))
    except FileFormatError as error:
        raise error.with_prefix(path) from None


def _parse_commands(text: str) -> _Commands:
    commands: _Commands = {}
    for name, arguments in re.findall(r"^[ \t]*(\w+Cfg)[ \t]+([-+.\d \t]+)", text, re.MULTILINE):
        commands.setdefault(name, []).append([float(word) for word in arguments.split()])
    return commands


def _parse_json(text: str) -> _Commands:
    """Translate mmWave Studio's export to the equivalent commands."""

    def get_numbers(section: dict[str, Any], *keys: str) -> list[float]:
        values = (section.get(key, 0) for key in keys)
        return [int(value, 0) if isinstance(value, str) else float(value) for value in values]

    devices = json.loads(text)["mmWaveDevices"]
    if len(devices) != 1:
        raise FileFormatError(f"it describes a cascade of {len(devices)} devices. Only one is supported.")
    radio, capture = devices[0]["rfConfig"], devices[0]["rawDataCaptureConfig"]
    sections = {
        "profileCfg": [entry["rlProfileCfg_t"] for entry in radio["rlProfiles"]],
        "chirpCfg": [entry["rlChirpCfg_t"] for entry in radio.get("rlChirps", [])],
        "frameCfg": [radio["rlFrameCfg_t"]],
    }
    commands = {
        name: [get_numbers(entry, *_JSON_KEYS[name]) for entry in sections[name]] for name in sections
    }
    if radio.get("waveformType") == "advancedFrameChirp":
        commands["advFrameCfg"] = []
    if "rlAdcOutCfg_t" in radio:
        commands["adcCfg"] = [get_numbers(radio["rlAdcOutCfg_t"]["fmt"], "b2AdcBits", "b2AdcOutFmt")]
    return commands | {
        "channelCfg": [get_numbers(radio["rlChanCfg_t"], "rxChannelEn")],
        "adcbufCfg": [get_numbers(capture["rlDevDataFmtCfg_t"], "", "iqSwapSel", "chInterleave", "")],
        "lvdsStreamCfg": [get_numbers(capture.get("rlDevDataPathCfg_t", {}), "", "", "transferFmtPkt0")],
        "laneMask": [get_numbers(capture["rlDevLaneEnable_t"], "laneEn")],
    }


def _build_config(path: Path, commands: _Commands) -> TiConfig:
    def get_arguments(name: str, *default: float) -> list[float]:
        if not (commands.get(name) or default):
            raise FileFormatError(f"it has no {name} command. Save the complete configuration.")
        return commands[name][-1] if name in commands else list(default)

    if "advFrameCfg" in commands:
        raise FileFormatError("advanced frames are not supported. Record with one profile and frameCfg.")
    first_chirp, last_chirp, loop_count, frame_count, frame_period = get_arguments("frameCfg")[:5]
    if not 0 <= first_chirp <= last_chirp < _MAX_CHIRPS:
        raise ValueError(f"frameCfg has the chirps {first_chirp:g} to {last_chirp:g}")
    profile, transmitters, repeat_count = _resolve_loop(
        commands, range(int(first_chirp), int(last_chirp) + 1)
    )
    _, start_ghz, idle_us, adc_start_us, ramp_us, backoff, _, slope_mhz_us, _, sample_count, rate_ksps = (
        profile[:11]
    )
    receiver_mask = int(get_arguments("channelCfg")[0])
    if not (0 < receiver_mask < 16 and min(loop_count, sample_count) >= 1):
        raise ValueError(f"receiver mask {receiver_mask}, {loop_count:g} loops, {sample_count:g} samples")
    bits_code, format_code = get_arguments("adcCfg", 2, 1)[:2]
    # The command starts with a sub-frame index on all devices but the xWR14xx.
    _, sample_swap, interleave_code, _ = get_arguments("adcbufCfg", 0, 0, 1, 1)[-4:]
    _, has_header, stream_format = get_arguments("lvdsStreamCfg", 0, 0, 1)[:3]
    is_interleaved = interleave_code == 0
    # Interleaving devices (xWR12xx, xWR14xx) have a lane for each receiver, and the others have two lanes.
    lanes = list_bits(int(get_arguments("laneMask", receiver_mask if is_interleaved else 0b11)[0]) & 0b1111)
    slope, sample_rate = slope_mhz_us * 1e12, rate_ksps * 1e3
    first_frequency = start_ghz * 1e9 + slope * adc_start_us * 1e-6
    sensor = {"start_frequency": first_frequency, "slope": slope, "sample_rate": sample_rate}
    return TiConfig(
        path=path,
        transmitters=transmitters,
        receivers=list_bits(receiver_mask),
        sample_count=int(sample_count),
        loop_count=int(loop_count) * repeat_count,
        frame_count=int(frame_count),
        bit_count=(12, 14, 16)[int(bits_code)],
        lanes=lanes,
        is_complex=format_code in (1, 2),
        is_q_first=bool(sample_swap),
        is_interleaved=is_interleaved,
        has_only_samples=not has_header and stream_format in (0, 1),
        max_range=SPEED_OF_LIGHT * sample_rate / (2 * abs(slope)),
        loop_interval=len(transmitters) * (idle_us + ramp_us) * 1e-6 or None,
        block_fields={
            "range_start": 0.0,
            # The low six bits of the gain are dB, and the back-off has a byte of dB for each transmitter.
            "sensor": sensor
            | {"receiver_gain": int(profile[13]) & 0x3F, "transmit_power": f"{int(backoff):#x}"},
            "carrier_frequency": first_frequency + slope * sample_count / sample_rate / 2
            if start_ghz
            else None,
            "frame_interval": frame_period * 1e-3 or None,
        },
    )


def _resolve_loop(commands: _Commands, indices: range) -> tuple[list[float], list[str], int]:
    """Return the profile of a loop's chirps, their shortest repeating transmitter sequence, and its count."""
    profiles = {row[0]: row for row in commands["profileCfg"]}
    # A later definition of a chirp replaces an earlier one.
    definitions = commands.get("chirpCfg", [])[::-1]
    chirps = [next((row[2:8] for row in definitions if row[0] <= n <= row[1]), None) for n in indices]
    defined = [chirp for chirp in chirps if chirp]
    if len({chirp[0] for chirp in defined} or profiles) > 1:
        raise FileFormatError("its frames mix several profiles. Record with one profile.")
    profile = profiles[defined[0][0]] if defined else commands["profileCfg"][-1]
    names = ["+".join(map(str, list_bits(int(chirp[5])))) for chirp in defined]
    period = len(chirps)
    # Simultaneous transmitters may be phase-coded, so their chirps are not repeats.
    if len(defined) == len(chirps) and all(map(str.isdigit, names)):
        period = next(n for n in range(1, period + 1) if chirps == chirps[:n] * (len(chirps) // n))
    names = names[:period]
    if len(set(names)) < period:
        names = [str(number + 1) for number in range(period)]
    return profile, names, len(chirps) // period
