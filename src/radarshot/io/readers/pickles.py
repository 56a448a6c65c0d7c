"""Pickles are never loaded. The error gives a line of Python that converts a trusted one to .npz."""

from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.exceptions import FileFormatError
from radarshot.io.field_names import get_role
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock

_LIBRARIES = {".joblib": "joblib", ".pt": "torch", ".pth": "torch"}


def reject_pickle(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Raise an error with the code that converts the file."""
    library = _LIBRARIES.get(path.suffix.lower(), "pickle")
    arguments = ", map_location='cpu', weights_only=False" if library == "torch" else ""
    code = format_conversion(path, f"{library}.load(open({str(path)!r}, 'rb'){arguments})", f"{library}, ")
    raise FileFormatError(f"loading a pickle can run code. If you trust the file, convert it: {code}")


def format_conversion(path: Path, expression: str, imports: str = "") -> str:
    """Return a line of Python that saves the value of `expression` to an unused name beside `path`."""
    candidates = (path.with_name(f"{path.stem}{'-plain' * n}.npz") for n in count())
    output = next(candidate for candidate in candidates if not candidate.exists())
    statement = f"np.savez({str(output)!r}, **rs.io.as_arrays({expression}))"
    return f"import {imports}numpy as np, radarshot as rs; {statement}"


def as_arrays(data: Any, name: str = "x") -> dict[str, np.ndarray]:
    """Convert Python objects to named arrays that `np.savez` stores without pickling.

    Args:
        data: An array, tensor, dict, DataFrame, list of dicts or (echoes, labels) pair.
        name: The name of the result, if `data` is one array.
    """
    if isinstance(data, np.ndarray) and data.dtype.hasobject:
        data = data.tolist()
    if hasattr(data, "columns"):
        return _convert_data_frame(data)
    if isinstance(data, Mapping):
        prefix = "" if name == "x" else f"{name}."
        members = (as_arrays(member, f"{prefix}{key}") for key, member in data.items())
        return {key: array for arrays in members for key, array in arrays.items()}
    if isinstance(data, tuple | list) and len(data) == 2 and np.ndim(data[0]) > np.ndim(data[1]) > 0:
        return as_arrays(data[0], name) | as_arrays(data[1], "label")
    if isinstance(data, tuple | list) and data and isinstance(data[0], Mapping):
        return as_arrays({key: [record[key] for record in data] for key in data[0]}, name)
    array = np.asarray(data.detach() if hasattr(data, "detach") else data)
    if array.dtype.hasobject:
        array = np.array(array.tolist())
    return {} if array.dtype.hasobject else {name: array}


def _convert_data_frame(table: Any) -> dict[str, np.ndarray]:
    """Stack the numeric columns whose names have no role as the echoes, `x`."""
    columns = {key: array for title in table for key, array in as_arrays(table[title], str(title)).items()}
    sample_titles = [
        title
        for title, column in columns.items()
        if column.ndim == 1 and column.dtype.kind in "iufc" and get_role(title) is None
    ]
    if any(column.ndim > 1 for column in columns.values()) or not sample_titles:
        return columns
    return {"x": np.column_stack([columns.pop(title) for title in sample_titles]), **columns}
