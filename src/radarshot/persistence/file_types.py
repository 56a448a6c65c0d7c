"""The types of file that radarshot writes, and how to recognize each by its contents."""

import mmap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

# "recogniser" is spelled as the files store it.
FileType = Literal[
    "echoes", "model", "recogniser", "checkpoint", "answers", "plot", "report", "results", "ONNX export"
]

# The `format` attribute of radarshot's HDF5 files.
ECHOES_FORMAT = "radarshot echoes"
# Stored in the metadata of each plot.
PLOT_MARK = "Drawn by radarshot"


def describe_file_type(file_type: str) -> str:
    """Return the name of a file type in messages."""
    return "recognizer" if file_type == "recogniser" else file_type


def is_file_type(path: Path, file_type: FileType) -> bool:
    """Return whether a non-empty file is a radarshot output of this type."""
    return _DETECTORS[file_type](path)


def read_hdf5_attribute(path: Path, name: str) -> str | None:
    """Return an attribute of the root group; None if it is missing or the file is not HDF5."""
    import h5py

    try:
        with h5py.File(path, locking=False) as file:
            return str(file.attrs[name]) if name in file.attrs else None
    except OSError:
        return None


def _is_tensor_file(path: Path, file_type: FileType) -> bool:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "np") as file:
            header = (file.metadata() or {}).get("radarshot", "")
    except SafetensorError:
        return False
    return f'"kind": "{file_type}"' in header


def _has_signature(path: Path, prefixes: tuple[bytes, ...], mark: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents[:32].startswith(prefixes) and contents.find(mark) >= 0


_DETECTORS: dict[FileType, Callable[[Path], bool]] = {
    "echoes": lambda path: read_hdf5_attribute(path, "format") == ECHOES_FORMAT,
    "model": partial(_is_tensor_file, file_type="model"),
    "recogniser": partial(_is_tensor_file, file_type="recogniser"),
    "checkpoint": partial(_is_tensor_file, file_type="checkpoint"),
    "answers": partial(
        _has_signature, prefixes=(b"source,label,probability,", b'{"source": '), mark=b"novelty"
    ),
    "plot": partial(_has_signature, prefixes=(b"\x89PNG", b"<?xml", b"%PDF"), mark=PLOT_MARK.encode()),
    "report": partial(_has_signature, prefixes=(b"<!doctype html>",), mark=b"<p>Data hash "),
    "results": partial(
        _has_signature,
        prefixes=(b'{\n "format_version": ', b'{\r\n "format_version": '),
        mark=b'"sections": ',
    ),
    "ONNX export": partial(_has_signature, prefixes=(b"\x08",), mark=b"false_rejection"),
}
