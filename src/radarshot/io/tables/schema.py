"""Infer a table's schema: its title rows and header, and the columns of labels, metadata and samples."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from radarshot.exceptions import AmbiguousInputError, Option
from radarshot.io.field_names import (
    AXIS_ROLES,
    find_uniform_step,
    get_role,
    is_unit,
    is_weak_label_name,
    split_complex_part,
    strip_unit,
)
from radarshot.io.options import ReadOptions
from radarshot.io.tables.cell_parsing import Row, is_data_row, is_text_column, parse_flags, parse_number
from radarshot.io.tables.columns import check_has_samples, is_one_hot, select_columns

# The roles of the columns, other than labels, that describe each echo.
METADATA_ROLES = ("groups", "azimuth", "elevation", "theta", "polarization", "cell_size")

_SAMPLED_ROWS = 50
_DATE_OR_FILE = re.compile(
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*|\d\d?:\d\d.*|.+\.(mat|np[yz]|csv|txt|bin|dat|h5)"
)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_NO_UNIT = re.compile(r"[\s(\[]*[-–—]*[\s)\]]*")


@dataclass(frozen=True)
class TableSchema:
    """The column indices of a table with one echo per row.

    Args:
        samples: The samples in order, one channel after another.
        labels: One column, several one-hot columns, or none.
        metadata: The column for each of `METADATA_ROLES` that the table has.
        unread: All other columns.
        are_samples_named: Whether the header or an option identifies the samples.
        channel_names: The name of each series of columns in `samples`, if there are several.
        has_iq_pairs: Whether those series alternate between the real and imaginary part of a channel.
    """

    samples: list[int]
    labels: list[int]
    metadata: dict[str, int]
    unread: list[int]
    are_samples_named: bool
    channel_names: tuple[str, ...]
    has_iq_pairs: bool


def split_header(rows: list[Row]) -> tuple[list[Row], list[str], list[Row]] | None:
    """Return the title rows, the header and the data rows, or None if there are no data rows yet."""
    is_data = (is_data_row(r.fields) and not (r.fields[0].startswith("!") or _is_unit_row(r)) for r in rows)
    start = next((index for index, found in enumerate(is_data) if found), len(rows))
    if start < len(rows) and _is_numeric_header(rows[start], rows[start + 1 : start + 2]):
        start += 1
        while start < len(rows) and _is_unit_row(rows[start]):
            start += 1
    if start == len(rows):
        return None
    preamble, data = rows[:start], rows[start:]
    width = Counter(len(row.fields) for row in data[:_SAMPLED_ROWS]).most_common(1)[0][0]
    wide_rows = [row for row in preamble if len(row.fields) >= max(width - 1, min(width, 2))]
    if not wide_rows:
        return preamble, [], data
    # A header has more distinct fields than a row of remarks.
    candidates = [row for row in wide_rows if not _is_unit_row(row)] or wide_rows
    header_row = max(reversed(candidates), key=lambda row: (len(row.fields) == width, len(set(row.fields))))
    header = [name.strip() for name in header_row.fields]
    unit_row = next((row for row in preamble if row.line > header_row.line and _is_unit_row(row)), None)
    for column, unit in enumerate(unit_row.fields[: len(header)] if unit_row else ()):
        if is_unit(unit) and strip_unit(header[column]) == header[column]:
            header[column] += f" ({unit.strip(' ()[]')})"
    header[0] = header[0].lstrip("#% ")
    if not header[0] and len(header) > width:
        del header[0]
    # R omits the name of its index column.
    header = [""] * (width - len(header)) + header
    return [row for row in preamble if row not in (header_row, unit_row)], header, data


def _is_unit_row(row: Row) -> bool:
    """Return whether a row has units, or only dashes for none. A header may also have a column named dB."""
    has_units = any(map(is_unit, row.fields)) or all(map(_NO_UNIT.fullmatch, row.fields))
    return has_units and not any(
        parse_number(field) is not None or (field.strip("- ") and get_role(field) in ("labels", *AXIS_ROLES))
        for field in row.fields
    )


def _is_numeric_header(row: Row, following: list[Row]) -> bool:
    """Return whether a row holds the indices, ranges or frequencies of the samples."""
    axis = _parse_numbers(row)
    if not find_uniform_step(axis) or any(find_uniform_step(_parse_numbers(other)) for other in following):
        return False
    has_names = any(get_role(field) for field in row.fields if parse_number(field) is None)
    # The first line of an axis and two traces also starts at 0, and is often nearly uniform.
    return has_names or len(axis) >= 8 or (axis[0] == 0 and np.allclose(np.diff(axis), axis[1]))


def _parse_numbers(row: Row) -> np.ndarray:
    return np.array([value for value in map(parse_number, row.fields) if value is not None])


def mask_numbers(name: str) -> str:
    """Replace the numbers in a name with #, so that cell_1 and cell_2 compare equal."""
    return _NUMBER.sub("#", name.lower())


def infer_schema(header: list[str], data: list[Row], options: ReadOptions) -> TableSchema:
    """Infer the schema of a table with one echo per row from a sample of its rows."""
    rows, width = data[:: math.ceil(len(data) / _SAMPLED_ROWS)], len(data[0].fields)
    labels, groups = (
        get_option_columns(name, width, header, options) for name in ("label_column", "group_key")
    )
    free = [column for column in range(width) if column not in labels + groups]
    is_inferred = header and options.cell_columns is None and options.axes is None
    if series := _find_channel_series(free, header) if is_inferred else {}:
        samples, are_samples_named = [column for columns in series.values() for column in columns], True
    else:
        samples, are_samples_named = _find_sample_columns(free, header, rows, options)
    check_has_samples(samples)

    roles = {column: get_role(header[column]) if header else None for column in sorted({*free} - {*samples})}
    roles = {
        n: role for n, role in roles.items() if role == "labels" or any(r.fields[n].strip() for r in rows)
    }
    if options.label_column is None and options.label_file is None:
        labels = _find_label_columns(roles, header, rows, options)
    metadata = {role: column for column, role in reversed(roles.items()) if role and role in METADATA_ROLES}
    if options.group_key is not None:
        metadata.pop("groups", None)
        metadata |= {"groups": groups[0]} if groups else {}
    unread = [column for column in roles if column not in labels and column not in metadata.values()]
    parts = [split_complex_part(name) for name in series]
    has_iq_pairs = bool(series) and [part for part, _ in parts] == ["real", "imaginary"] * (len(series) // 2)
    channel_names = tuple(
        (quantity if has_iq_pairs else name.strip("_-.:[]() ")) or name
        for name, (_, quantity) in zip(series, parts, strict=True)
    )
    return TableSchema(samples, labels, metadata, unread, are_samples_named, channel_names, has_iq_pairs)


def get_option_columns(option: str, width: int, header: list[str], options: ReadOptions) -> list[int]:
    """Return the columns that an option names. With a label file, the column may be in that file instead."""
    value = getattr(options, option)
    if value is None or (options.label_file is not None and value not in header):
        return []
    return select_columns(options.use(option), width, header)


def _find_channel_series(free: list[int], header: list[str]) -> dict[str, list[int]]:
    """Find equally long series of numbered columns, such as rx1_0... and rx2_0..., or I0... and Q0..."""
    series: dict[str, dict[int, int]] = {}
    for column in free:
        if match := re.fullmatch(r"(.*[^\d.,+-])(\d{1,9})(\D*)", header[column]):
            series.setdefault(f"{match[1]} {match[3]}", {})[int(match[2])] = column
    longest = max(series.values(), key=len, default={})
    series = {name: columns for name, columns in series.items() if columns.keys() == longest.keys()}
    if len(series) < 2 or len(longest) < 3:
        return {}
    quantities = list(dict.fromkeys(split_complex_part(name)[1] for name in series))

    def get_sort_key(name: str) -> tuple[int, bool]:
        part, quantity = split_complex_part(name)
        return quantities.index(quantity), part != "real"

    return {name: [series[name][n] for n in sorted(longest)] for name in sorted(series, key=get_sort_key)}


def _find_sample_columns(
    free: list[int], header: list[str], rows: list[Row], options: ReadOptions
) -> tuple[list[int], bool]:
    """Return the sample columns in order, and whether the header or an option identifies them."""
    if options.cell_columns is not None:
        given = select_columns(options.use("cell_columns"), len(rows[0].fields), header)
        return sorted(set(free) & set(given)), True
    candidates = [column for column in free if not header or not get_role(header[column])]
    templates = {column: mask_numbers(header[column]) for column in candidates if header}
    [(template, count)] = Counter(templates.values()).most_common(1) or [("", 0)]
    # pandas numbers all columns of an unnamed matrix, including its labels.
    if count >= 3 and (template != "#" or any(get_role(name) == "labels" for name in header)):
        members = [column for column in candidates if templates[column] == template]
        return _sort_by_number([n for n in candidates if members[0] <= n <= members[-1]], header), True

    def is_numeric(column: int) -> bool:
        fields = [row.fields[column] for row in rows]
        return any(map(str.strip, fields)) and not is_text_column(fields)

    first, last = (next(filter(is_numeric, order), -1) for order in (candidates, reversed(candidates)))
    return [column for column in free if first <= column <= last], False


def _sort_by_number(columns: list[int], header: list[str]) -> list[int]:
    """Sort numbered columns numerically. An alphabetical sort puts cell_10 before cell_2."""
    matches = {column: re.fullmatch(r"\D*(?<![-\d])(\d{1,9})\D*", header[column]) for column in columns}
    by_number = {int(match[1]): column for column, match in matches.items() if match}
    return [by_number[number] for number in sorted(by_number)] if len(by_number) == len(columns) else columns


def _find_label_columns(
    roles: dict[int, str | None], header: list[str], rows: list[Row], options: ReadOptions
) -> list[int]:
    """Return the label columns among those in `roles`, which are not samples."""
    named = [column for column, role in roles.items() if role == "labels"]
    unknown = [column for column, role in roles.items() if role is None]
    for columns in (named, unknown, sorted(named + unknown)):
        if is_one_hot(parse_flags(rows, columns)):
            return columns
    values = {column: [row.fields[column].strip() for row in rows] for column in named + unknown}
    distinct_counts = {column: len(set(values[column])) for column in values}
    unknown = [column for column in unknown if not all(map(_DATE_OR_FILE.fullmatch, values[column]))]
    texts = [column for column in unknown if is_text_column(values[column])]
    integers = [column for column in unknown if all(map(str.isdigit, values[column]))]
    found = (
        [column for column in named if header[column].lower() in ("label", "labels")]
        or [column for column in named if not is_weak_label_name(header[column])]
        or texts + named
    )
    # A constant column may describe the file, while another column names the targets.
    if len(found) == 1 and distinct_counts[found[0]] == 1:
        title = header[found[0]].lower() if found[0] in named else "name"
        others = texts + integers if is_weak_label_name(title) else [] if "label" in title else texts
        found += [column for column in dict.fromkeys(others) if distinct_counts[column] > 1]
    found.sort(key=lambda column: distinct_counts[column] in (1, len(rows)))
    if len(found) == 1 or not (found or (unknown and options.cell_columns is None)):
        return found
    names = [header[column] if header else str(column) for column in found or unknown]
    raise AmbiguousInputError(
        t"it is ambiguous whether the labels are in column {' or '.join(names[:4])}. "
        t"Set {Option('label_column', names[0])}, another column, or none."
    )


def get_one_hot_class_names(header: list[str], columns: list[int]) -> np.ndarray:
    """Return the class of each one-hot column: T72 for label_T72, or else its index."""
    if not header or all(header[column].isdigit() for column in columns):
        return np.arange(len(columns)).astype(str)
    prefix_length = os.path.commonprefix([header[n] for n in columns]).rfind("_") + 1  # noqa: RUF071
    return np.array([header[column][prefix_length:] for column in columns])
