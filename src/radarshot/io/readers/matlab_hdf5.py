"""MATLAB's version 7.3: HDF5 with transposed arrays, and with text as UTF-16 code units."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.sparse import csc_array

from radarshot.io.lazy_arrays import convert_iq_records, translate_parser_errors
from radarshot.io.readers.hdf5 import list_datasets
from radarshot.utils.limits import check_memory


def load_matlab_hdf5(path: Path) -> dict[str, Any]:
    """Return the variables: structs as dicts, cell arrays as lists, and None for opaque MATLAB objects."""
    with translate_parser_errors("MATLAB file"), h5py.File(path) as file:
        size = sum(array.size * array.dtype.itemsize for array in list_datasets(file).values())
        check_memory(size, "The variables", "Split the file, or save the echoes alone.")
        return {name: _read_value(item) for name, item in file.items() if not name.startswith("#")}


def _read_value(item: h5py.Group | h5py.Dataset) -> Any:
    matlab_class = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
    if "MATLAB_object_decode" in item.attrs or matlab_class in ("string", "categorical", "table"):
        return None
    if "MATLAB_sparse" in item.attrs:  # The attribute is the row count. An all-zero matrix has only `jc`.
        data, rows, starts = (np.ravel(item.get(name, np.empty(0, int))) for name in ("data", "ir", "jc"))
        shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
        return csc_array((convert_iq_records(data), rows.astype(int), starts.astype(int)), shape)
    if isinstance(item, h5py.Group):
        return {name: _read_value(member) for name, member in item.items()}
    if "MATLAB_empty" in item.attrs:
        return "" if matlab_class == "char" else np.empty(0)
    array = convert_iq_records(np.asarray(item[()])).T
    if matlab_class == "char":
        texts = [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in np.atleast_2d(array)]
        return texts[0] if len(texts) == 1 else np.array(texts)
    if array.dtype.hasobject:
        return _read_cells(item.file, array.squeeze())
    return array.item() if array.size == 1 else array.squeeze()


def _read_cells(file: h5py.File, references: np.ndarray) -> Any:
    if references.ndim == 0:
        return _read_value(file[references.item()])
    return [_read_cells(file, np.asarray(inner)) for inner in references]
