"""Monostatic sweeps from HFSS, as PyAEDT exports them: a JSON file beside a pandas table in HDF5."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from radarshot.exceptions import AmbiguousInputError, FileFormatError, Option
from radarshot.io.lazy_arrays import read_array, translate_parser_errors
from radarshot.io.options import HERTZ_PER_UNIT, ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.readers.far_field import gather_sweeps


def read_hfss_json(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read the table that a PyAEDT JSON file refers to."""
    if (metadata := _read_metadata(path)) is None:
        raise FileFormatError("not the JSON file of a PyAEDT export. Save other data as .npz, .mat or .csv.")
    table_path, unit = metadata
    if not table_path.is_file():
        raise FileFormatError(f"the table {table_path.name} is missing. Copy it to the same directory.")
    with translate_parser_errors("PyAEDT export"), h5py.File(table_path) as file:
        block = _read_sweeps(file["df/table"], unit)
    yield block


def is_pandas_table(attributes: dict[str, Any], arrays: dict[str, Any]) -> bool:
    """Return whether an HDF5 file holds a pandas table."""
    return "df.table" in arrays


def read_hfss_table(attributes: dict[str, Any], arrays: dict[str, Any], options: ReadOptions) -> RawBlock:
    """Read a PyAEDT table, with the frequency unit from the JSON file beside it."""
    table = arrays["df.table"]
    if "IWaveTheta" not in (table.dtype.names or ()):
        raise FileFormatError(
            "this is a pandas table, whose column names are pickled. Save it with to_csv()."
        )
    path = Path(table.file.filename)
    units = dict(filter(None, map(_read_metadata, path.parent.glob("*.json"))))
    if (unit := units.get(path) or options.use("frequency_unit")) is None:
        raise AmbiguousInputError(
            t"the JSON file that gives the frequency unit is missing. "
            t"Copy it to the same directory, or set {Option('frequency_unit', 'GHz')}."
        )
    return _read_sweeps(table, unit)


def _read_metadata(path: Path) -> tuple[Path, str] | None:
    """Return the table's path and frequency unit, or None if this is another JSON file."""
    try:
        fields = json.loads(path.read_bytes())
        return path.with_name(re.split(r"[/\\]", fields["monostatic_file"])[-1]), fields["frequency_units"]
    except ValueError, KeyError, TypeError:
        return None


def _read_sweeps(table: h5py.Dataset, unit: str) -> RawBlock:
    with translate_parser_errors("PyAEDT export"):
        rows = read_array(table)
        field = rows["values_block_0"].reshape(len(rows)) / np.sqrt(4 * np.pi)  # HFSS gives √σ; σ = 4π|S|².
        frequency = rows["Freq"] * HERTZ_PER_UNIT[unit.lower()]
        directions = np.column_stack([rows["IWaveTheta"], rows["IWavePhi"]])
        # The column's name is a text pickle, which is searched and never loaded.
        name = re.search(rb"\nV([HV]{2})\n", bytes(table.attrs.get("values_block_0_kind", b"")))
    return gather_sweeps(directions, frequency, field).replace(
        polarization=name[1].decode() if name else None
    )
