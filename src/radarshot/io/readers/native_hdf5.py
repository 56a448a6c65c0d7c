"""radarshot's native HDF5 file of echoes.

Version 2 added channels, domains, gain and groups. Version 3 added clips and the dataset `metadata`.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.echoes import PER_ECHO, Echoes
from radarshot.echoes.serialization import deserialize_metadata, serialize_metadata
from radarshot.exceptions import FileFormatError, InvalidParameterError
from radarshot.io.axis_order import CLIP_AXES
from radarshot.io.lazy_arrays import read_array, translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.polarization import MIXED
from radarshot.io.raw_block import Origin, RawBlock
from radarshot.persistence.atomic import (
    PathLike,
    build_overwrite_error,
    check_output,
    has_contents,
    write_atomically,
)
from radarshot.persistence.file_types import ECHOES_FORMAT, read_hdf5_attribute
from radarshot.persistence.migrations import migrate_echo_metadata

VERSION = 3
SUFFIXES = (".h5", ".hdf5")

# The dataset for each attribute of `Echoes`, apart from the values in "x". The names are those of .npz files.
_DATASETS = {name: name for name in ("frequency", *PER_ECHO)} | {"labels": "label", "groups": "group"}


def save(echoes: Echoes, path: PathLike, *, overwrite: bool = False) -> None:
    """Save echoes with all their metadata to an .h5 file, which `load` reads without options.

    Args:
        echoes: The echoes.
        path: The output file, which is replaced atomically.
        overwrite: Whether to replace a file that radarshot did not write.

    Raises:
        OutputExistsError: `path` is another type of file, and `overwrite` is False.

    Example:
        rs.save(rs.load("profiles/", scale="db"), "profiles.h5")
    """
    write_echoes(echoes, path, overwrite)


def check_destination(path: PathLike, *inputs: PathLike | None, origin: str | None, overwrite: bool) -> None:
    """Validate a command's output path before the command does its work.

    A file of echoes may be the only copy of a measurement, so only echoes of the same `origin` replace it.
    The origin is None for echoes that cannot be reproduced.
    """
    check_output(path, *inputs, file_type="echoes", overwrite=overwrite)
    _check_suffix(path)
    is_protected = not overwrite and has_contents(path)
    if is_protected and (origin is None or read_hdf5_attribute(Path(path), "origin") != origin):
        raise build_overwrite_error(path, "already holds echoes from another source")


def write_echoes(echoes: Echoes, path: PathLike, overwrite: bool, origin: str | None = None) -> None:
    """Save echoes with the `origin` by which a command identifies its earlier output."""
    import h5py

    _check_suffix(path)
    # With a Python file object, a full disk raises an ordinary OSError.
    with (
        write_atomically(path, "echoes", overwrite) as temporary_path,
        temporary_path.open("w+b") as stream,
        h5py.File(stream, "w") as file,
    ):
        file.attrs.update(format=ECHOES_FORMAT, version=VERSION, notes=json.dumps(echoes.notes))
        file.attrs.update(domain=echoes.domain, gain=echoes.gain, reading=json.dumps(echoes.reading))
        optional = {"origin": origin, "cell_size": echoes.cell_size}
        file.attrs.update({name: value for name, value in optional.items() if value is not None})
        file["x"], file["metadata"] = echoes.values, json.dumps(serialize_metadata(echoes))
        for name, key in _DATASETS.items():
            if (column := getattr(echoes, name)) is not None:
                is_text = column.dtype.kind in "UO"
                file[key] = np.char.encode(column.astype(str), "utf-8") if is_text else column


def _check_suffix(path: PathLike) -> None:
    """Raise if `load` would take the saved file for another format."""
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InvalidParameterError(f"Echoes are saved as HDF5. End the name {path} in .h5.")


def is_native(attributes: dict[str, Any], arrays: dict[str, Any]) -> bool:
    """Return whether `save` wrote an HDF5 file."""
    return str(attributes.get("format")) == ECHOES_FORMAT


def read_native(attributes: dict[str, Any], arrays: dict[str, Any], options: ReadOptions) -> RawBlock:
    """Read a native file of any version up to `VERSION`."""
    with translate_parser_errors("radarshot file"):
        if (version := int(attributes["version"])) > VERSION:
            raise FileFormatError(
                f"the file has format version {version}, and this release reads up to {VERSION}. "
                "Upgrade radarshot."
            )
        fields: dict[str, Any] = {name: attributes.get(name) for name in ("domain", "gain", "cell_size")}
        reading = json.loads(attributes.get("reading", "{}"))
        if version >= 3:
            metadata = json.loads(arrays["metadata"][()])
        else:
            calibration = json.loads(attributes.get("calibration", "null"))
            metadata = migrate_echo_metadata(calibration, reading, fields["cell_size"])
        fields |= deserialize_metadata(metadata)
        is_skipped = {"labels": options.label_key == "none", "groups": options.group_key == "none"}
        for name, key in _DATASETS.items():
            if key in arrays and not is_skipped.get(name):
                column = read_array(arrays[key])
                is_text = column.dtype.kind in "SO"
                fields[name] = np.char.decode(column.astype(bytes), "utf-8") if is_text else column
        # Polarizations that were saved as separate echoes are not paired.
        if len(np.unique(fields.get("polarization", ()))) > 1:
            reading["polarization"] = MIXED
        return RawBlock(
            values=arrays["x"],
            origin=Origin.NATIVE,
            axes=CLIP_AXES if arrays["x"].ndim == 4 else None,
            notes=json.loads(attributes["notes"]),
            reading=reading,
            **fields,
        )
