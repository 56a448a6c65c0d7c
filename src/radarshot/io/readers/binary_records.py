"""What the readers of sensors' binary files share: fixed-size records on disk, and antenna names."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from radarshot.exceptions import FileFormatError, RadarshotWarning
from radarshot.io.lazy_arrays import LazyArray


class SplitFile:
    """The concatenation of the files that a recorder split one recording into."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._offsets = np.cumsum([0, *(path.stat().st_size for path in paths)]).tolist()
        self.size: int = self._offsets[-1]

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return the bytes from offset `start` to `stop`, as uint8."""
        buffer, byte_count = np.empty(stop - start, np.uint8), 0
        for path, first, end in zip(self.paths, self._offsets, self._offsets[1:], strict=False):
            if first < stop and start < end:
                with path.open("rb") as stream:
                    stream.seek(max(start - first, 0))
                    byte_count += stream.readinto(buffer[byte_count : end - start].data)
        if byte_count < len(buffer):
            raise FileFormatError(
                f"the file is truncated: it has {self.size:,} bytes, and its header needs {stop:,}. "
                "Copy it again."
            )
        return buffer

    def read_record(self, dtype: np.dtype, offset: int = 0) -> np.void:
        """Return the one record at a byte offset."""
        return self.read(offset, offset + dtype.itemsize).view(dtype)[0]

    def open_records(self, dtype: np.dtype, offset: int = 0) -> LazyArray:
        """Return all complete records after a byte offset, without reading them."""
        size = dtype.itemsize

        def read_rows(start: int, stop: int) -> np.ndarray:
            return self.read(offset + start * size, offset + stop * size).view(dtype)

        return LazyArray((max(self.size - offset, 0) // size,), dtype, read_rows)


def report_loss(path: Path, problem: str) -> dict[str, str]:
    """Warn that a part of a stream was skipped, and return the note that records it."""
    warnings.warn(RadarshotWarning(f"{path}: skipped {problem}."), stacklevel=2)
    return {"skipped": problem}


def list_bits(mask: int) -> list[int]:
    """Return the positions of the set bits, counted from 1 as antennas are."""
    return [bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1]


def name_antenna_pairs(transmitters: Iterable[object], receivers: Sequence[object]) -> tuple[str, ...]:
    """Return the names of a virtual array's channels, with the receiver varying fastest."""
    return tuple(f"TX{transmitter}-RX{receiver}" for transmitter in transmitters for receiver in receivers)
