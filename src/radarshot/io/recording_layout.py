"""The files and directories that a sensor's software writes for one recording.

A recording may be several files, of which one is read and the others are sidecars. Its directories and
default file names are chosen by the software, so they are not labels.
"""

import os
import re
from itertools import count, takewhile
from pathlib import Path

# Files that describe a recording, matched against the last directory and the file name.
_SIDECAR = re.compile(
    r"(?i:.*\.(cfg|hd|rad|cor|mrk|dzg|dzx|mmwave\.json|setup\.json))|.*/(meta|config)\.json"
    r"|.*/((adc_data.*|.*_Raw|CLI)_LogFile\.(txt|csv)|pktlogfile\.txt)"
    r"|.*/xethru_(recording_meta|baseband_ap|sleep|respiration|presence|vital|pulse_?doppler|noise_?map)\w*\.\w+"
    r"|RadarIfx\w+_\d\d/(?!radar\.np[yz]$).*"
)
# The other sensors of an Infineon recording.
_CAMERA_DIRECTORY = re.compile(r"Cam[A-Z]\w+_\d\d")
_SENSOR_DIRECTORY = re.compile(r"RadarIfx\w+_\d\d|xethru_recording_\d{8}_\d{6}.*")
_DEFAULT_NAME = re.compile(
    r"adc_data[-_\d]*(_Raw_\d+)?\.bin|xethru_\w+_\d{8}_\d{6}\.dat|xwr\w+_stream_.*\.dat"
)
# Radar Fusion GUI appends the date and time to the name of a recording.
_TIMESTAMP = re.compile(r"(?<=[^-_])[-_]?\d{8}-\d{6}$")
_TI_PART = re.compile(r"(?P<prefix>(?P<stem>.*?)(?P<raw>_Raw)?_)(?P<number>0|[1-9]\d*)\.bin")
_XETHRU_PART = re.compile(r"(xethru_\w+_)\d{8}_\d{6}\.dat")
# mmWave Studio starts a new file within this many bytes below 1 GiB.
_TI_SPLIT_MARGIN = 2**12


def is_description(path: Path) -> bool:
    """Return whether a file is a recording's configuration, header or log."""
    return bool(_SIDECAR.fullmatch(f"{_get_directory_name(path) or Path.cwd().name}/{path.name}"))


def is_sidecar(path: Path) -> bool:
    """Return whether a file belongs to a recording that is read through another file."""
    suffix = path.suffix.lower()
    if _CAMERA_DIRECTORY.fullmatch(_get_directory_name(path)) and any(path.parent.parent.glob("RadarIfx*")):
        return True
    if suffix == ".rd3":  # MALÅ saves the same profile with 16 and with 32 bits.
        return find_sibling(path, ".rd7") is not None
    if suffix == ".txt" and path.stem.endswith("_LogFile"):
        stem = path.stem.removesuffix("_LogFile")
        return is_description(path) or any(
            path.with_name(stem + end).exists() for end in (".bin", "_Raw_0.bin")
        )
    if suffix not in (".bin", ".dat"):
        return is_description(path)
    # mmWave Studio copies the _Raw_ files, reordered, to a file without that suffix.
    stem = get_recording_stem(path)
    if stem != path.stem and any(path.with_name(stem + end).exists() for end in (".bin", "_0.bin")):
        return True
    return is_description(path) or path in list_parts(path)[1:]


def list_parts(path: Path) -> list[Path]:
    """Return, in order, all files of the recording that `path` is a part of."""
    if (part := _XETHRU_PART.fullmatch(path.name)) and _is_xethru_directory(path.absolute().parent):
        return sorted(
            other for other in path.parent.glob(f"{part[1]}*.dat") if _XETHRU_PART.fullmatch(other.name)
        )
    if not (part := _TI_PART.fullmatch(path.name)):
        return [path]
    # Users number separate captures too, so without "_Raw" only a full first file starts a series.
    first = path.with_name(f"{part['prefix']}0.bin")
    if not (part["raw"] or (first.exists() and 0 <= 2**30 - first.stat().st_size < _TI_SPLIT_MARGIN)):
        return [path]
    parts = list(takewhile(Path.exists, (path.with_name(f"{part['prefix']}{n}.bin") for n in count())))
    return parts if path in parts else [path]


def is_later_part(path: Path) -> bool:
    """Return whether a file is named as the continuation of a capture, and so may start within a frame."""
    return bool((part := _TI_PART.fullmatch(path.name)) and part["raw"] and part["number"] != "0")


def find_sibling(path: Path, suffix: str) -> Path | None:
    """Return the existing file that differs from `path` only in its suffix, in either letter case."""
    return next(filter(Path.is_file, map(path.with_suffix, (suffix.lower(), suffix.upper()))), None)


def get_recording_stem(path: Path) -> str:
    """Return the stem of a file without the number of its part."""
    part = "_Raw_" in path.name and _TI_PART.fullmatch(path.name)
    return part["stem"] if part and part["raw"] else path.stem


def get_label_stem(path: Path) -> str:
    """Return the part of a file's name that its user chose, which may be empty."""
    return "" if _has_default_name(path) else get_recording_stem(path)


def remove_recording_directories(root: Path, paths: list[Path]) -> dict[Path, Path]:
    """Map each file under `root` to its path without the directories that only hold its recording.

    Both cup/RadarIfxAvian_00/radar.npy and cup/take_2/RadarIfxAvian_00/radar.npy become cup/radar.npy.
    """
    own: dict[Path, list[str]] = {}
    for path in filter(_has_default_name, paths):
        names = path.parts[len(root.parts) : -1]
        own[path] = [
            _TIMESTAMP.sub("", name) or name for name in names if not _SENSOR_DIRECTORY.fullmatch(name)
        ]
    # A numbered directory within another is one recording of a class, unless only one class would remain.
    outer = {
        path: names[:-1]
        if len(names) > 1 and path.parts[len(root.parts) + len(names) - 1][-1].isdigit()
        else names
        for path, names in own.items()
    }
    directories = outer if len(set(map(tuple, outer.values()))) > 1 else own
    return {path: root.joinpath(*names, path.name) for path, names in directories.items()}


def _get_directory_name(path: Path) -> str:
    """Return `path.parent.name` without building a path, which is slow for thousands of files."""
    return str(path).rpartition(os.sep)[0].rpartition(os.sep)[2]


def _has_default_name(path: Path) -> bool:
    if path.name == "radar.npy":
        return path.with_name("config.json").exists()
    return bool(_DEFAULT_NAME.fullmatch(path.name))


def _is_xethru_directory(directory: Path) -> bool:
    return directory.name.startswith("xethru_recording") or (directory / "xethru_recording_meta.dat").exists()
