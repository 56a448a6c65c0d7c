"""Separate the sample columns of a numeric matrix from labels, indices and other metadata."""

import re
from collections.abc import Sequence

import numpy as np

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, Option
from radarshot.io.field_names import apply_frequencies, strip_unit
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Assumption, RawBlock

# The largest number of adjacent metadata columns that one hint covers.
_MAX_METADATA_COLUMNS = 6
# The number of consecutive rows in each of the eight segments that `check_edge_columns` examines.
_SEGMENT_ROWS = 32


def select_columns(selector: str | int, width: int, header: Sequence[str] = ()) -> list[int]:
    """Return the columns for a name, "first", "last", "none", an index or a Python slice."""
    text = str(selector).strip().lower()
    is_index = re.fullmatch(r"-?\d+", text)
    for names in ([name.lower() for name in header], [strip_unit(name).lower() for name in header]):
        if text in names and not is_index:
            return [names.index(text)]
    if text == "none":
        return []
    if text in ("first", "last"):
        return [0 if text == "first" else width - 1]
    if is_index and -width <= int(text) < width:
        return [int(text) % width]
    if bounds := re.fullmatch(r"(-?\d+)?:(-?\d+)?", text):
        start, stop = (int(bound) if bound else None for bound in bounds.groups())
        if max(abs(start or 0), abs(stop or 0)) <= width and (columns := range(width)[start:stop]):
            return list(columns)
    raise InvalidInputError(
        f"there is no column {selector!r} among the {width}. "
        "Give a name from the header, first, last, an index from 0 or a slice such as 2:-1."
    )


def is_column_index(selector: object) -> bool:
    """Return whether a column is given by its position, and not by a name."""
    return bool(re.fullmatch(r"-?\d+|first|last", str(selector)))


def check_has_samples(columns: Sequence[int]) -> None:
    """Raise if no sample column remains."""
    if not columns:
        raise AmbiguousInputError(
            t"no column remains for the samples. Name them with {Option('cell_columns')}."
        )


def split_columns(block: RawBlock, options: ReadOptions) -> RawBlock:
    """Split a matrix into the labels, groups and samples that the options name."""
    label_column, cell_columns = options.use("label_column"), options.use("cell_columns")
    has_groups = options.group_key is not None and is_column_index(options.group_key)
    if label_column is None and cell_columns is None and not has_groups:
        return block
    width = block.values.shape[1]
    labels = [] if label_column is None else select_columns(label_column, width)
    groups = select_columns(options.use("group_key"), width) if has_groups else []
    samples = [
        column for column in select_columns(cell_columns or ":", width) if column not in labels + groups
    ]
    check_has_samples(samples)
    for name, columns in (("labels", labels), ("groups", groups)):
        if columns:
            assumptions = block.assumptions & ~Assumption.ECHOES_IN_ROWS
            block = block.replace(assumptions=assumptions, **{name: to_labels(block.values[:, columns])})
    return block.replace(values=block.values[:, samples])


def apply_unnamed_axis(block: RawBlock, axis: np.ndarray, options: ReadOptions) -> RawBlock:
    """Use a uniform first column as frequencies if an option or its magnitude says so. Otherwise drop it."""
    is_declared = options.domain == "frequency" or options.frequency_unit
    is_frequency = options.band is None and (is_declared or axis.max() >= 1e6)
    sweeps = apply_frequencies(block, "the first column", axis, options) if is_frequency else None
    return sweeps or block.add_notes({"not read": "the first column, which is an axis"})


def get_column_assumption(options: ReadOptions) -> Assumption:
    """Return the assumption that every column is a sample, unless the options state which ones are."""
    is_stated = options.cell_columns is not None or options.label_column == "none"
    return Assumption.NONE if is_stated else Assumption.ALL_COLUMNS_ARE_SAMPLES


def is_one_hot(matrix: np.ndarray) -> bool:
    """Return whether each row has a single 1 among several columns of 0."""
    return matrix.shape[1] > 1 and bool(np.isin(matrix, (0, 1)).all() and (matrix.sum(1) == 1).all())


def is_integer(values: np.ndarray) -> np.ndarray:
    """Return which elements are integers that a float represents exactly."""
    return (values == np.round(values)) & (np.abs(values) < 2.0**53)


def to_labels(array: np.ndarray) -> np.ndarray:
    """Convert a vector, one column or one-hot columns to labels. Integral floats become integers."""
    if array.dtype.kind == "c" and not array.imag.any():
        array = array.real
    if array.ndim == 2 and array.shape[1] > 1:
        if not is_one_hot(array):
            raise InvalidInputError("labels in several columns must be one-hot: a single 1 per row, else 0.")
        return array.argmax(1)
    labels = array.reshape(-1) if array.ndim else array
    return labels.astype(np.int64) if labels.dtype.kind == "f" and is_integer(labels).all() else labels


def check_edge_columns(values: np.ndarray) -> None:
    """Raise if the first or last column of a matrix looks like labels, an index, a time or an angle."""
    if values.shape[1] < 3:
        return
    # Segments of consecutive rows are sampled, because a fixed stride could hit one label only.
    starts = np.linspace(0, max(len(values) - _SEGMENT_ROWS, 0), 8, dtype=int)
    rows = values[np.unique(starts[:, None] + np.arange(min(_SEGMENT_ROWS, len(values))))]
    rows = (rows.real + rows.imag).astype(float)
    if not np.isfinite(rows).all() or np.abs(rows).max() > 1e150:
        return
    for side, matrix in (("first", rows), ("last", rows[:, ::-1])):
        if count := _count_one_hot_columns(matrix):
            evidence = f"the {side} {count} columns look like one-hot labels"
            selector = f":{count}" if side == "first" else f"-{count}:"
        elif anomaly := _describe_first_column(matrix):
            evidence, selector, count = f"the {side} column {anomaly}, unlike the samples", side, 1
            max_count = min(_MAX_METADATA_COLUMNS, rows.shape[1] - 3)
            while count < max_count and _describe_first_column(matrix[:, count:]):
                count += 1
        else:
            continue
        samples = Option("cell_columns", f"{count}:" if side == "first" else f":-{count}")
        hints = [
            t" For labels, set {Option('label_column', selector)}.",
            t" To drop an index, times or angles, name the samples, as in {samples}.",
        ]
        is_unique = len(np.unique(matrix[:, 0])) == len(rows) > 4
        raise AmbiguousInputError(
            f"{evidence}.",
            *(reversed(hints) if is_unique else hints),
            t" If every column is a sample, set {Option('label_column', 'none')}.",
        )


def _count_one_hot_columns(matrix: np.ndarray) -> int:
    """Return the number of leading columns that are one-hot labels of at least two classes."""
    binary_count = int(((matrix == 0) | (matrix == 1)).all(0).argmin())
    used = np.flatnonzero(matrix[:, :binary_count].any(0))
    return used[-1] + 1 if len(used) > 1 and is_one_hot(matrix[:, :binary_count]) else 0


def _describe_first_column(matrix: np.ndarray) -> str | None:
    """Describe how the first column differs from samples, or return None if it does not."""
    column, inner, middle = matrix[:, 0], matrix[:, 1:-1], matrix[:, matrix.shape[1] // 2]
    # Padding and clipping put the minimum in any column, so it is not evidence.
    floor = inner.min()
    edge_values, inner_values = column[column != floor], inner[inner != floor]
    is_constant = np.isin(column[0], (0, 1)) and (column == column[0]).all()
    is_normalized_peak = is_constant and (column > inner.max(1)).all()
    if np.abs(column).min() > 1e4 * np.abs(matrix[:, matrix.shape[1] // 4 + 1 :]).max() > 0:
        return "has a much larger scale"
    if _is_extra_integer_column(matrix) and not is_normalized_peak:
        return "is an extra integer"
    if len(edge_values) < 2 or not edge_values.any() or is_normalized_peak:
        return None

    integer_probability = (is_integer(inner_values).sum() + 1) / (len(inner_values) + 1)
    if is_integer(edge_values).all() and integer_probability ** len(edge_values) < 1e-3:
        return "has only integers"
    distinct_count = len(np.unique(edge_values))
    is_repetitive = len(edge_values) >= max(6, 2 * distinct_count, len(column) / 3)
    if is_repetitive and len(np.unique(matrix[:, 1])) > 3 * distinct_count:
        return "repeats a few values"
    if is_integer(column).all() and column.max() < floor and 1 < distinct_count <= len(column) / 2:
        return "repeats a few small integers"
    if len(column) >= 8 and _has_uniform_steps(column) and not _has_uniform_steps(middle):
        return "has uniform steps"
    if len(column) >= 12 and _is_increasing(column) and not _is_increasing(middle):
        return "increases monotonically, as a timestamp does"
    if 10 < np.ptp(column) <= 360 and np.abs(column).max() <= 360 and column.std() > 20 * np.abs(inner).max():
        return "spans a range of angles"
    return None


def _is_extra_integer_column(matrix: np.ndarray) -> bool:
    """Detect a constant label from the width: 129 or 1,001 columns, of which only the first is integral."""
    count = matrix.shape[1] - 1
    is_round_count = count >= 32 and (count.bit_count() == 1 or count % 100 == 0)
    if not is_round_count or len(np.unique(matrix[:, 0])) > 1:
        return False
    return bool(is_integer(matrix).sum() == len(matrix) == is_integer(matrix[:, 0]).sum())


def _is_increasing(column: np.ndarray) -> bool:
    return bool((np.diff(column) >= 0).all() and 2 * len(np.unique(column)) > len(column))


def _has_uniform_steps(column: np.ndarray) -> bool:
    steps = np.diff(column)
    step = np.median(steps)
    return bool(step != 0 and (np.abs(steps - step) < abs(step) / 100).mean() > 0.75)
