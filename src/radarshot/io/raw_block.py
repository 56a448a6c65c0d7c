"""The immutable value that every reader yields."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import Any, Self

import numpy as np

from radarshot.echoes import Calibration
from radarshot.exceptions import FileFormatError, Option
from radarshot.io.lazy_arrays import convert_iq_records, translate_parser_errors
from radarshot.utils.limits import MAX_CELLS, MAX_ECHOES, check_limit, check_memory

# The number of array elements in one batch.
BATCH_VALUES = 2**22
# The fields with one entry for each row of `values`, or one value for all rows.
ROW_FIELDS = ("labels", "groups", "polarization", "azimuth", "elevation", "sources", "pulse_counts")


class Origin(Enum):
    """The type of file that a block comes from, which decides how much `load` has to infer."""

    ARRAY = auto()  # a generic array in a NumPy, MATLAB or HDF5 file
    TABLE = auto()  # delimited text or a worksheet
    INSTRUMENT = auto()  # a sensor's or solver's format, which defines the scale, domain and axes
    NATIVE = auto()  # a file that `radarshot.save` wrote


class Assumption(Flag):
    """What a reader assumed about the layout. `plausibility` tests each assumption against the values."""

    NONE = 0
    ECHOES_IN_ROWS = auto()
    ALL_COLUMNS_ARE_SAMPLES = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class RawBlock:
    """Consecutive echoes or frames as a file stores them, before scaling and validation.

    The fields that are not listed here are the arguments of `Echoes` with the same names.

    Args:
        values: An array, or a lazy one such as a `LazyArray` or an HDF5 dataset. Records of I and Q are
            converted to complex numbers when they are read.
        origin: The type of file.
        axes: The name of each axis: "frames" or "clips" first, and then "frames", "chirps", "channels",
            "samples" and "iq" in any order. Readers never average chirps. None means rows × samples.
        assumptions: What the reader assumed because the file does not state it.
        variable_name: The name of the values in the file, which may indicate their scale or domain.
        pulse_interval: Seconds between the chirps of one frame.
        frame_interval: Seconds between frames.
    """

    values: Any
    origin: Origin
    axes: tuple[str, ...] | None = None
    assumptions: Assumption = Assumption.NONE
    variable_name: str = ""

    labels: Any = None
    groups: Any = None
    polarization: Any = None
    azimuth: Any = None
    elevation: Any = None
    sources: Any = None
    pulse_counts: Any = None

    domain: str | None = None
    gain: str | None = None
    frequency: np.ndarray | None = None
    cell_size: float | None = None
    range_start: float | None = None
    channel_names: tuple[str, ...] | None = None
    sensor: Mapping[str, Any] | None = None
    calibration: Calibration | list[Calibration] | None = None
    pulses_per_frame: int | None = None
    carrier_frequency: float | None = None
    pulse_interval: float | None = None
    frame_interval: float | None = None

    notes: Mapping[str, str] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_self_describing(self) -> bool:
        """Whether the format defines the scale and domain, so that they are not inferred or inherited."""
        return self.origin in (Origin.INSTRUMENT, Origin.NATIVE)

    @property
    def is_complex(self) -> bool:
        """Whether the values are complex, or have an axis of I and Q."""
        return self.values.dtype.kind == "c" or "iq" in (self.axes or ())

    @property
    def sample_count(self) -> int:
        """The length of the sample axis."""
        return self.values.shape[self.axes.index("samples") if self.axes else -1]

    def replace(self, **changes: Any) -> Self:
        """Return a copy with the given fields changed."""
        if not changes:
            return self
        # `dataclasses.replace` is ten times slower, which shows in a directory of small files.
        fields, result = vars(self) | changes, object.__new__(type(self))
        if len(fields) > len(vars(self)):
            raise TypeError(f"RawBlock has no field {min(changes.keys() - vars(self).keys())}.")
        object.__setattr__(result, "__dict__", fields)
        return result

    def add_notes(self, notes: Mapping[str, str]) -> Self:
        """Return a copy with more notes."""
        return self.replace(notes={**self.notes, **notes})

    def with_quantity(self, setting: str, names: Sequence[str]) -> Self:
        """Record the quantities that the option `parameter` selected, such as S21 or Ez.

        Several name the channels. One is the sensor setting `setting`, which is compared only between
        instruments that have it, so that simulated examples accept measured queries.
        """
        block = self.replace(reading={**self.reading, "parameter": ",".join(names)})
        if len(names) > 1:
            return block.replace(channel_names=self.channel_names or tuple(names))
        return block.replace(sensor={**(self.sensor or {}), setting: names[0]})

    def select_rows(self, rows: slice) -> Self:
        """Return a copy that holds a slice of the first axis, in memory."""
        with translate_parser_errors("file"):
            values = self.values[rows]
        names = (*ROW_FIELDS, "calibration")
        columns = {name: column[rows] for name in names if np.ndim(column := getattr(self, name))}
        return self.replace(values=convert_iq_records(values), **columns)

    def iterate_batches(self, *, streaming: bool) -> Iterator[Self]:
        """Yield the block in memory: about `BATCH_VALUES` elements at a time if `streaming`, else whole."""
        shape, dtype = self.values.shape, self.values.dtype
        row_count, row_size = shape[0], math.prod(shape[1:])
        check_size(row_count, self.sample_count if row_size else 0)
        # Chirps are averaged batch by batch, so a long capture is never in memory whole.
        has_chirps = "chirps" in (self.axes or ())
        if isinstance(self.values, np.ndarray) and not has_chirps:
            yield self.replace(values=convert_iq_records(self.values)) if dtype.names else self
            return
        batch_rows = max(BATCH_VALUES // row_size, 1)
        if not (streaming or has_chirps):
            # Scaling and validation hold a second copy. Integers become 8-byte floats.
            size = 2 * row_count * row_size * (dtype.itemsize if dtype.kind in "fc" else 8)
            check_memory(size, f"{row_count:,} echoes", "Split the file, or use load_batches.")
            batch_rows = row_count
        check_memory(2 * row_size * dtype.itemsize, "One frame", "Save fewer chirps per frame.")
        for start in range(0, row_count, batch_rows):
            yield self.select_rows(slice(start, min(start + batch_rows, row_count)))


def check_size(echo_count: int, sample_count: int) -> None:
    """Raise if there are no echoes, or if a count exceeds its limit."""
    if echo_count == 0 or sample_count == 0:
        raise FileFormatError("the file contains no echoes. Save it again with its data.")
    hint = t"Crop them to the target or, if each column is an echo, set {Option('echoes_in', 'columns')}."
    check_limit(sample_count, MAX_CELLS, "samples per echo", hint)
    check_limit(echo_count, MAX_ECHOES, "echoes", "Split the set.")
