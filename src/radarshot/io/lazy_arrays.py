"""Arrays that stay on disk until a slice of their first axis is read."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import EllipsisType
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike

from radarshot.exceptions import FileFormatError, RadarshotError
from radarshot.utils.limits import check_memory

# The field names, in lower case, of records that store a complex integer.
_IQ_FIELD_NAMES = (("real", "imag"), ("real", "imaginary"), ("re", "im"), ("r", "i"), ("i", "q"))
# Exceptions that indicate a fault of the environment or of the code, not of the file.
_UNRELATED_ERRORS = (MemoryError, PermissionError, ImportError, AttributeError, RadarshotError)
# A zip member copies what it reads, so one call reads at most this many bytes.
_READ_BYTES = 2**20


@dataclass(frozen=True)
class LazyArray:
    """An array whose rows `start` to `stop` are read by `read_rows(start, stop)`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read_rows: Callable[[int, int], np.ndarray]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, rows: slice | EllipsisType) -> np.ndarray:
        start, stop, _ = (rows if isinstance(rows, slice) else slice(None)).indices(self.shape[0])
        return self.read_rows(start, stop)


def open_array(stream: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> LazyArray:
    """Return the C-ordered array that starts at the current position of an open binary stream.

    A memory map cannot reach into a zip archive, and its pages stay resident once they are read.
    """
    offset, element_type, row_size = stream.tell(), np.dtype(dtype), math.prod(shape[1:])

    def read_rows(start: int, stop: int) -> np.ndarray:
        stream.seek(offset + start * row_size * element_type.itemsize)
        values = np.empty((stop - start) * row_size, element_type)
        for buffer in np.array_split(values.view(np.uint8), 1 + values.nbytes // _READ_BYTES):
            if stream.readinto(buffer) < len(buffer):  # type: ignore[attr-defined]
                raise EOFError("the array ends early")
        return values.reshape(stop - start, *shape[1:])

    return LazyArray(shape, element_type, read_rows)


def map_rows(function: Callable[..., np.ndarray], *arrays: Any) -> LazyArray:
    """Return the lazy array whose rows are `function` of the same rows of each lazy array."""

    def read_rows(start: int, stop: int) -> np.ndarray:
        return function(*(convert_iq_records(array[start:stop]) for array in arrays))

    row_count = arrays[0].shape[0]
    with translate_parser_errors("file"):
        first_row = read_rows(0, min(row_count, 1))
    return LazyArray((row_count, *first_row.shape[1:]), first_row.dtype, read_rows)


def read_array(array: Any) -> np.ndarray:
    """Read a whole array into memory, with records of I and Q as complex numbers."""
    if not isinstance(array, np.ndarray):
        check_memory(array.size * array.dtype.itemsize, f"An array of shape {array.shape}", "Split the file.")
        with translate_parser_errors("file"):
            array = np.asarray(array[...])
    return convert_iq_records(array)


def find_iq_fields(dtype: np.dtype) -> tuple[str, str] | None:
    """Return the field names of I and Q if `dtype` is a record of the two."""
    if dtype.names is None or len(dtype.names) != 2:
        return None
    fields = {name.lower(): name for name in dtype.names}
    return next(((fields[i], fields[q]) for i, q in _IQ_FIELD_NAMES if {i, q} == fields.keys()), None)


def convert_iq_records(array: np.ndarray) -> np.ndarray:
    """Convert records of I and Q to complex numbers. Other arrays are returned unchanged."""
    if (fields := find_iq_fields(array.dtype)) is None:
        return array
    values = np.empty(array.shape, np.result_type(array.dtype[fields[0]], np.complex64))
    values.real, values.imag = array[fields[0]], array[fields[1]]
    return values


def format_shape(shape: Sequence[int]) -> str:
    """Format a shape as in "12 × 64"."""
    return " × ".join(map(str, shape)) or "1"


@contextmanager
def translate_parser_errors(format_name: str) -> Iterator[None]:
    """Convert the exceptions that a parser raises on a corrupt file to `FileFormatError`."""
    try:
        yield
    except Exception as error:
        # The exact type is compared because SciPy raises a subclass of NameError on some corrupt files.
        if isinstance(error, _UNRELATED_ERRORS) or type(error) is NameError:
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        raise FileFormatError(
            f"truncated, corrupt or not a valid {format_name} ({cause}). Copy or save it again."
        ) from error
