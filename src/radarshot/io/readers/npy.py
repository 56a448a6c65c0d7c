"""NumPy's .npy and .npz files, read in batches and never unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy_format

from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import find_iq_fields, open_array, read_array, translate_parser_errors
from radarshot.io.named_arrays import UNNAMED, UnreadableVariable, read_named_arrays
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.readers.acconeer_a111 import is_a111, read_a111
from radarshot.io.readers.pickles import format_conversion


def read_numpy(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a .npy or .npz file."""
    with ExitStack() as stack:
        variables = _open_variables(path, stack)
        if is_a111({}, variables):
            yield read_a111({}, variables, options)
        else:
            yield from read_named_arrays(variables, options)


def load_variables(path: Path) -> dict[str, Any]:
    """Return every array of a file, in memory."""
    with ExitStack() as stack:
        variables = _open_variables(path, stack).items()
        return {name: array if array.dtype.hasobject else read_array(array) for name, array in variables}


def open_npy(stream: IO[bytes], file_size: int, path: Path, name: str = UNNAMED) -> Any:
    """Return the array in an open .npy stream of `file_size` bytes. A C-ordered matrix stays on disk."""
    with translate_parser_errors("NumPy file"):
        is_version_1 = npy_format.read_magic(stream) == (1, 0)
        read_header = npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
    if dtype.hasobject:
        code = format_conversion(path, f"np.load({str(path)!r}, allow_pickle=True)")
        reason = f"{name} holds pickled objects, and loading them can run code."
        return UnreadableVariable(
            f"{reason} If you trust the file, convert it: {code}", shape, math.prod(shape)
        )
    if stream.tell() + math.prod(shape) * dtype.itemsize > file_size:
        raise FileFormatError(
            f"the file is truncated: {file_size:,} bytes cannot hold the array of shape {shape} that its "
            "header declares. Copy or save it again."
        )
    if len(shape) < 2:
        return read_array(open_array(stream, (math.prod(shape),), dtype)).reshape(shape)
    return (
        read_array(open_array(stream, shape[::-1], dtype)).T
        if is_fortran
        else open_array(stream, shape, dtype)
    )


def _open_variables(path: Path, stack: ExitStack) -> dict[str, Any]:
    if path.suffix.lower() == ".npy":
        array = open_npy(stack.enter_context(path.open("rb")), path.stat().st_size, path)
        if array.dtype.names and not find_iq_fields(array.dtype):
            records = read_array(array)
            return {name: records[name] for name in array.dtype.names}
        return {UNNAMED: array}
    with translate_parser_errors(".npz file"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        streams = {name: stack.enter_context(archive.open(member)) for name, member in members.items()}
    return {name: open_npy(streams[name], member.file_size, path, name) for name, member in members.items()}
