"""MATLAB and Octave files of every version, flattened to named arrays."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import MatlabOpaque, loadmat
from scipy.sparse import issparse

from radarshot.exceptions import AmbiguousInputError, Message, Option
from radarshot.io.field_names import AXIS_ROLES, get_role
from radarshot.io.lazy_arrays import translate_parser_errors
from radarshot.io.named_arrays import UnreadableVariable, read_named_arrays
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.utils.limits import check_memory

# Bytes 124 to 127 of a version 7.3 file.
_VERSION_73 = b"\x00\x02IM"
# A file up to this size is parsed from memory, which avoids SciPy's many seeks.
_SMALL_FILE_BYTES = 2**16
_OCTAVE_TEXT = re.compile(rb"([#%].*\n)*[#%] name: ")


class _MemoryFile(io.BytesIO):
    """SciPy calls `dir` twice on each stream. A short list saves a fifth of the time to parse one echo."""

    def __dir__(self) -> list[str]:
        return ["read", "seek", "tell"]


def read_matlab(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a .mat file."""
    variables = load_variables(path)
    for array in variables.values():
        if isinstance(array, UnreadableVariable) and array.size and options.key is None:
            raise AmbiguousInputError(array.reason)
    return read_named_arrays(variables, options)


def load_variables(path: Path) -> dict[str, Any]:
    """Return every array of a file under a dotted name."""
    contents = sorted(item for item in _load_contents(path).items() if not item[0].startswith(("__", "#")))
    return {name: array for key, value in contents for name, array in _flatten_value(key, value)}


def _load_contents(path: Path) -> dict[str, Any]:
    with path.open("rb", buffering=0) as stream:
        start = stream.read(_SMALL_FILE_BYTES)
        is_complete = not stream.read(1)
    if start[124:128] == _VERSION_73:
        from radarshot.io.readers.matlab_hdf5 import load_matlab_hdf5

        return load_matlab_hdf5(path)
    if _OCTAVE_TEXT.match(start):
        from radarshot.io.readers.octave_text import load_octave_text

        return load_octave_text(path)
    with warnings.catch_warnings(action="ignore"), translate_parser_errors("MATLAB file"):
        return loadmat(_MemoryFile(start) if is_complete else path, squeeze_me=True, spmatrix=False)


def _flatten_value(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield (name, array) pairs. A struct gives `name.field`; a cell array one array, or `name.1`..."""
    if value is None or isinstance(value, MatlabOpaque):
        if name == "None" and value is not None:  # SciPy before 1.18 stores the name in the value.
            name = value["s0"].item().decode(errors="replace")
        reason = Message(
            t"{name} is a MATLAB string, categorical or table, which only MATLAB can read. Save "
            t"cellstr({name}) or table2array({name}) instead, or set {Option('label_key', 'none')} to load "
            t"without labels."
        )
        yield name, UnreadableVariable(reason)
    elif issparse(value):
        size = value.shape[0] * value.shape[1] * value.dtype.itemsize
        check_memory(size, f"The sparse matrix {name}", "Save the echoes and their labels alone.")
        with translate_parser_errors("MATLAB file"):
            value.tocsc().check_format()
        yield name, value.toarray().squeeze()
    elif isinstance(value, dict):
        for field, member in sorted(value.items()):
            yield from _flatten_value(f"{name}.{field}", member)
    elif isinstance(value, list):
        yield from _flatten_cells(name, value)
    elif (array := np.asarray(value)).dtype.names:
        yield from _flatten_value(name, {field: array[field] for field in array.dtype.names})
    elif isinstance(value, np.ndarray) and array.dtype.kind == "O":
        yield from _flatten_value(name, array.tolist())
    else:
        # The rows of a char matrix are padded with spaces.
        yield name, np.asarray(np.char.rstrip(array)) if array.dtype.kind == "U" else array


def _flatten_cells(name: str, cells: list[Any]) -> Iterator[tuple[str, Any]]:
    is_axis = get_role(name.rpartition(".")[2]) in (*AXIS_ROLES, "cell_size")
    if cells and is_axis and all(np.array_equal(cell, cells[0]) for cell in cells):
        yield from _flatten_value(name, cells[0])  # Each element of a struct array has its own copy.
        return
    if cells and all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells):
        cells = [list(column) for column in zip(*cells, strict=True)]
    elif cells and (fields := _list_fields(cells[0])) and all(_list_fields(cell) == fields for cell in cells):
        yield from _flatten_value(
            name, {key: [_unwrap_scalar(cell[key]) for cell in cells] for key in fields}
        )
        return
    elif all(isinstance(cell, str) for cell in cells) or all(isinstance(cell, int | float) for cell in cells):
        yield from _flatten_value(name, np.array(cells))
        return
    elif all(isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.dtype.kind in "iufc" for cell in cells):
        length = Counter(map(len, cells)).most_common(1)[0][0]
        index = next((index for index, cell in enumerate(cells) if len(cell) != length), None)
        if index is None:
            yield name, np.stack(cells)
            return
        reason = Message(
            t"{name}{{{index + 1}}} has {len(cells[index])} samples, but the other cells have {length}. "
            t"All echoes must have the same length. If they are in another variable, set {Option('key')}."
        )
        yield name, UnreadableVariable(reason, (len(cells),), len(cells))
    for number, cell in enumerate(cells, 1):
        yield from _flatten_value(f"{name}.{number}", cell)


def _list_fields(struct: Any) -> list[str]:
    """Return the field names of a struct, which is a record array before version 7.3 and else a dict."""
    return sorted(struct if isinstance(struct, dict) else getattr(struct, "dtype", np.dtype(int)).names or ())


def _unwrap_scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
