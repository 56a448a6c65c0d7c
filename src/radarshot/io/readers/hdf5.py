"""HDF5 files: native files, those of instruments and solvers, and generic named arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from radarshot.io.lazy_arrays import read_array, translate_parser_errors
from radarshot.io.named_arrays import DECLARED_FIELDS, read_named_arrays
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.readers import acconeer, acconeer_a111, gprmax, hfss, native_hdf5

# (is_format, read_format) pairs. Both take the root attributes and `list_datasets`; the reader also takes
# the options, and returns one block.
_FORMATS = (
    (native_hdf5.is_native, native_hdf5.read_native),
    (hfss.is_pandas_table, hfss.read_hfss_table),
    (acconeer.is_acconeer, acconeer.read_acconeer),
    (acconeer_a111.is_a111, acconeer_a111.read_a111),
    (gprmax.is_gprmax, gprmax.read_gprmax),
)


def read_hdf5(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read an HDF5 file with the first reader in `_FORMATS` that recognizes it, or else as named arrays."""
    with translate_parser_errors("HDF5 file"):
        file = h5py.File(path)
    with file:
        with translate_parser_errors("HDF5 file"):
            arrays, attributes = list_datasets(file), dict(file.attrs)
        for is_format, read_format in _FORMATS:
            if is_format(attributes, arrays):
                yield read_format(attributes, arrays, options)
                return
        declared = {name: np.array(attributes[name]) for name in DECLARED_FIELDS if name in attributes}
        variables = {name: _decode_text(array) for name, array in (declared | arrays).items()}
        yield from read_named_arrays(variables, options)


def list_datasets(file: h5py.File) -> dict[str, Any]:
    """Return every dataset of an open file under a dotted name, without reading it."""
    items: dict[str, Any] = {}
    file.visititems(lambda name, item: items.update({name.replace("/", "."): item}))
    return {name: item for name, item in items.items() if getattr(item, "shape", None) is not None}


def _decode_text(array: Any) -> Any:
    """Read an array of text as `str`. Numbers stay on disk."""
    if h5py.check_string_dtype(array.dtype) is None:
        return array
    with translate_parser_errors("HDF5 file"):
        return np.char.decode(read_array(array).astype(bytes), "utf-8")
