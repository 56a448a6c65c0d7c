"""Tables with one sample per row: an axis and a column for each trace, or the long (tidy) format."""

import re
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from radarshot.exceptions import AmbiguousInputError, InvalidInputError
from radarshot.io.axis_order import MAX_ANTENNAS, check_antenna_column
from radarshot.io.field_names import (
    AXIS_ROLES,
    apply_axis,
    convert_angle,
    find_impulse_step,
    find_uniform_step,
    get_role,
    is_antenna_name,
    is_decibel_name,
    split_complex_part,
    split_polarization,
    split_words,
    strip_unit,
)
from radarshot.io.options import ReadOptions
from radarshot.io.path_metadata import get_column_labels
from radarshot.io.raw_block import Origin, RawBlock, check_size
from radarshot.io.s_parameters import select_s_parameters
from radarshot.io.tables.cell_parsing import Row, is_text_column, parse_matrix, parse_number, parse_texts
from radarshot.io.tables.columns import apply_unnamed_axis, split_columns
from radarshot.io.tables.schema import METADATA_ROLES, get_option_columns, mask_numbers
from radarshot.utils.limits import check_memory

# Fewer numeric columns beside a frequency column are traces, and not the samples of an echo.
_MIN_SAMPLES = 8
# The approximate size of one field as a Python string.
_FIELD_BYTES = 64
_NO_VALUES_MESSAGE = "the table has an axis, but no column of values. Export it again."
_S_PARAMETER = re.compile(r"s\d\d")


def has_samples_in_rows(header: list[str], data: list[Row], options: ReadOptions) -> bool:
    """Return whether each row is a sample: there is one column, or one of the columns is an axis."""
    width, orientation = len(data[0].fields), options.use("echoes_in")
    if _is_long_format(header, options):
        return True
    if options.axes is not None:
        return False
    if width == 1 or orientation:
        return width == 1 or orientation == "columns"
    first = np.array([parse_number(row.fields[0]) for row in data], complex).real
    roles = [get_role(name) for name in header]
    if options.label_column is not None or "labels" in roles[2:] or len(data) < 3:
        return False
    if roles[:1] in (["frequency"], ["range"], ["bin"]):
        return bool((np.diff(first) > 0).all() or (np.diff(first) < 0).all())
    if roles[:1] == ["time"] and find_impulse_step(header[0], first):
        return True
    is_iq = [split_complex_part(name)[0] for name in header[-2:]] == ["real", "imaginary"] and width <= 3
    is_sweep = width <= 3 and first.min() >= 1e6 and first[-1] > 1.001 * first[0]
    return is_iq or ((width == 2 or is_sweep) and bool(find_uniform_step(first)))


def _is_long_format(header: list[str], options: ReadOptions) -> bool:
    """Return whether a header names an axis, and too few other columns for one echo per row."""
    roles = [get_role(name) for name in header]
    value_names = [name for name, role in zip(header, roles, strict=True) if role is None]
    if not value_names or options.cell_columns is not None:
        return False
    if "frequency" in roles:
        are_traces = all(split_complex_part(name)[0] or split_polarization(name)[0] for name in value_names)
        are_numbered = len(set(map(mask_numbers, value_names))) <= len(value_names) / 8
        return len(value_names) < _MIN_SAMPLES or (are_traces and not are_numbered)
    value_count = sum(not is_antenna_name(name) for name in value_names)
    return any(role in AXIS_ROLES for role in roles) and value_count <= 2


def read_sample_rows(
    chunks: Iterable[list[Row]], header: list[str], decimal: str, options: ReadOptions
) -> RawBlock:
    """Read a whole table with one sample per row."""
    rows: list[Row] = []
    for chunk in filter(None, chunks):
        rows += chunk
        check_memory(_FIELD_BYTES * len(rows) * len(chunk[0].fields), "The table", "Save one echo per row.")
    width = len(rows[0].fields)
    roles = [get_role(name) for name in header] or [None] * width
    if _is_long_format(header, options):
        return _read_long_format(rows, header, roles, decimal, options)
    check_size(1, len(rows))
    values = parse_matrix(rows, range(width), decimal).T
    axis_columns: list[int] = []
    if width > 1 and (roles[0] in AXIS_ROLES or find_uniform_step(values[0].real)):
        # An export may have both sample indices and ranges, or repeat the axis beside each trace.
        others = [n for n in range(1, width) if roles[n] in AXIS_ROLES and find_uniform_step(values[n].real)]
        axis_columns = [0, *others]
    for first, second in pairwise(axis_columns):
        if roles[first] == roles[second] and not np.allclose(values[first], values[second], atol=0):
            raise InvalidInputError("the traces have different axes. Save them on one axis.")
    if not (trace_columns := [column for column in range(width) if column not in axis_columns]):
        raise InvalidInputError(_NO_VALUES_MESSAGE)
    block = _build_traces(values[trace_columns, None], [header[n] for n in trace_columns if header], options)
    if axis_columns:
        applied = (apply_axis(block, header[n], values[n].real, options) for n in axis_columns if header)
        block = next(filter(None, applied), None) or apply_unnamed_axis(block, values[0].real, options)
    if not header and block.frequency is not None and width == 3:
        _check_unnamed_pair(block.values)
    return split_columns(block, options) if block.values.ndim == 2 else block


def _check_unnamed_pair(traces: np.ndarray) -> None:
    """Raise for two real columns beside frequencies, whose meaning depends on the analyzer's display."""
    if traces.dtype.kind != "c":
        raise AmbiguousInputError(
            "the two columns after the frequencies may be real and imaginary parts, or magnitude and phase. "
            "Name them in a header such as freq,re,im or freq,mag (dB),phase (deg)."
        )


def _read_long_format(
    rows: list[Row], header: list[str], roles: list[str | None], decimal: str, options: ReadOptions
) -> RawBlock:
    """Read rows that give a position on the axis and identify their echo, by its label or angles."""
    for option, role in (("label_column", "labels"), ("group_key", "groups")):
        if getattr(options, option) is not None:
            roles = ["log" if found == role else found for found in roles]
        for column in get_option_columns(option, len(header), header, options):
            roles[column] = role
    axis_column = next(roles.index(role) for role in AXIS_ROLES if role in roles)
    axis = parse_matrix(rows, [axis_column], decimal)[:, 0].real
    is_one_sweep = len(np.unique(axis)) > len(axis) / 1.5
    for column, name in enumerate(header):
        fields = [row.fields[column] for row in rows[:50]]
        # Within one sweep, an angle that changes from row to row is the phase.
        is_phase = is_one_sweep and split_complex_part(name)[0] == "phase" and len(set(fields)) > 1
        if roles[column] is None and is_text_column(fields) and not is_antenna_name(name):
            roles[column] = "log" if "labels" in roles else "labels"
        elif is_phase or (roles[column] == "labels" and name.lower() == "y" and not is_text_column(fields)):
            roles[column] = None
    id_columns = [
        column
        for column, role in enumerate(roles)
        if role in (None, "index", "log")
        and not (is_one_sweep or split_complex_part(header[column])[0])
        and _is_echo_identifier([row.fields[column] for row in rows], axis)
    ]
    if not (trace_columns := [n for n, role in enumerate(roles) if role is None and n not in id_columns]):
        raise InvalidInputError(_NO_VALUES_MESSAGE)
    metadata_columns = [column for column, role in enumerate(roles) if role in ("labels", *METADATA_ROLES)]
    keys = [parse_texts(rows, column) for column in metadata_columns]
    keys += [np.array([row.fields[column] for row in rows]) for column in id_columns]
    indices = np.arange(len(rows))[None] if is_one_sweep and not keys else _group_rows(axis, keys, rows)
    check_size(*indices.shape)
    first_rows = [rows[index] for index in indices[:, 0]]
    for column in id_columns:
        if is_antenna_name(header[column]):
            antennas = [row.fields[column] for row in first_rows]
            check_antenna_column(header[column], antennas, indices.shape[1], options)

    values = parse_matrix(rows, trace_columns, decimal).T[:, indices]
    names = [header[column] for column in trace_columns]
    if roles[axis_column] == "frequency" and len(names) == 2 and names[0] == names[1]:
        # An analyzer fills the second "Formatted Data" column of a scalar display with zeros.
        if values[1].any():
            _check_unnamed_pair(values)
        else:
            values, names = values[:1], names[:1]
    block = _build_traces(values, names, options)
    with_axis = apply_axis(block, header[axis_column], axis[indices[0]], options)
    block = with_axis or block
    if unread := id_columns if with_axis else [*id_columns, axis_column]:
        block = block.add_notes({"not read": ", ".join(header[column] for column in unread)})
    first_rows *= len(block.values) // len(indices)
    for column in metadata_columns:
        if roles[column] in ("labels", "groups", "polarization"):
            block = block.replace(**{str(roles[column]): parse_texts(first_rows, column)})
        elif roles[column] != "cell_size":
            angles = parse_matrix(first_rows, [column], decimal)[:, 0].real
            block = block.replace(**convert_angle(header[column], angles))
    return block


def _is_echo_identifier(column: list[str], axis: np.ndarray) -> bool:
    """Return whether a column has the same set of values at every axis position, as an echo index has."""
    by_position: dict[float, list[str]] = {}
    for position, value in zip(axis.tolist(), column, strict=True):
        by_position.setdefault(position, []).append(value)
    return len({tuple(sorted(values)) for values in by_position.values()}) == 1


def _group_rows(axis: np.ndarray, keys: list[np.ndarray], rows: list[Row]) -> np.ndarray:
    """Return row indices of shape (echoes, samples). A repeated position and key starts another echo."""
    echoes: dict[tuple, dict[float, int]] = {}
    repeats: dict[tuple, int] = {}
    for index, (position, *key) in enumerate(zip(axis, *keys, strict=True)):
        repeat = repeats[(position, *key)] = repeats.get((position, *key), -1) + 1
        echoes.setdefault((repeat, *key), {})[position] = index
    positions = np.unique(axis)
    for echo in echoes.values():
        if len(echo) < len(positions):
            raise InvalidInputError(
                f"the echo that starts on line {rows[min(echo.values())].line} has {len(echo)} of the "
                f"{len(positions)} samples. Complete or remove it."
            )
    return np.array([[echo[position] for position in positions] for echo in echoes.values()])


def _build_traces(values: np.ndarray, header: list[str], options: ReadOptions) -> RawBlock:
    """Convert columns of shape (columns, echoes, samples) to echoes or channels, according to their names."""
    pairs = _join_complex_parts(values, header) if header else [("", trace) for trace in values]
    titles, traces = [title for title, _ in pairs], [trace for _, trace in pairs]
    block = RawBlock(values=np.concatenate(traces), origin=Origin.TABLE, variable_name=titles[0])
    # CST writes S2,1 for S21.
    words = [split_words(re.sub(r"(?i)\b(s\d)[,_](\d)", r"\1\2", title)) for title in titles]
    parameters = [next(filter(_S_PARAMETER.fullmatch, found), "").upper() for found in words]
    if all(parameters) and len(set(parameters)) == len(titles):
        selected = select_s_parameters(dict(zip(parameters, traces, strict=True)), options)
        return selected.replace(origin=Origin.TABLE, variable_name=titles[0])
    channel_names = tuple(map(strip_unit, titles))
    channels = block.replace(
        values=np.stack(traces, 1),
        channel_names=channel_names if len(set(channel_names)) == len(titles) else None,
        notes={"channels": ", ".join(titles) if header else "the columns"},
    )
    if options.get("domain") == "fmcw" and 1 < len(traces) <= MAX_ANTENNAS and not options.echoes_in:
        return channels
    polarizations, stems = zip(*map(split_polarization, titles), strict=True)
    if all(polarizations):
        block, titles = block.replace(polarization=np.repeat(polarizations, len(traces[0]))), list(stems)
    if len(set(map(mask_numbers, titles))) == 1:
        return block
    # If the rows identify the echoes, the columns are channels. Otherwise each column is a target.
    return channels if len(traces[0]) > 1 else block.replace(labels=np.array(get_column_labels(titles)))


def _join_complex_parts(values: np.ndarray, header: list[str]) -> list[tuple[str, np.ndarray]]:
    """Return (name, trace) pairs. Real and imaginary parts, or magnitude and phase, form one trace."""
    parts = [split_complex_part(name) for name in header]
    traces = dict(enumerate(zip(header, values, strict=True)))
    for second, (part, quantity) in enumerate(parts):
        counterparts = {"imaginary": ("real",), "phase": ("magnitude", None)}.get(part or "", ())
        unpaired = [n for n in traces if parts[n][0] in counterparts and traces[n][1].dtype.kind != "c"]
        matches = [n for n in unpaired if parts[n][1] == quantity] or [n for n in unpaired if n == second - 1]
        if not matches:
            continue
        first = matches[0]
        if part == "imaginary":
            trace = values[first] + 1j * values[second]
        else:
            magnitude = 10 ** (values[first] / 20) if is_decibel_name(header[first]) else values[first]
            if (magnitude.real < 0).any():
                raise InvalidInputError(
                    f"the column {header[first]!r} is negative. If it is in dB, add (dB) to its name."
                )
            trace = magnitude * np.exp(1j * _convert_to_radians(header[second], values[second]))
        traces[first] = parts[first][1].upper(), trace
        del traces[second]
    return list(traces.values())


def _convert_to_radians(name: str, phase: np.ndarray) -> np.ndarray:
    # Rohde & Schwarz's "ang:" columns are in degrees.
    if not re.search(r"deg|rad|°|^ang:", name, re.IGNORECASE):
        raise AmbiguousInputError(f"the column {name!r} has no unit. Add (deg) or (rad) to its name.")
    return phase if "rad" in name.lower() else np.radians(phase.real)
