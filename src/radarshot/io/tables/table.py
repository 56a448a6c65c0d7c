"""Convert the rows of a table to blocks of echoes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from radarshot.exceptions import FileFormatError, InvalidInputError
from radarshot.io.axis_order import check_antenna_column
from radarshot.io.field_names import (
    convert_angle,
    convert_to_hertz,
    convert_to_meters,
    get_role,
    is_antenna_name,
)
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Assumption, Origin, RawBlock, check_size
from radarshot.io.tables import cell_parsing
from radarshot.io.tables.cell_parsing import Row, parse_matrix, parse_number, parse_texts
from radarshot.io.tables.columns import get_column_assumption, to_labels
from radarshot.io.tables.long_format import has_samples_in_rows, read_sample_rows
from radarshot.io.tables.schema import (
    METADATA_ROLES,
    TableSchema,
    get_one_hot_class_names,
    infer_schema,
    mask_numbers,
    split_header,
)

MAX_TITLE_ROWS = 1000
NO_DATA_MESSAGE = (
    "there are no rows of numbers. Save one echo per row, separated by commas, semicolons, tabs or spaces."
)

_BEGIN = re.compile(r"BEGIN( \w+)?")
_TOTALS = re.compile(r"(grand )?total|sum|mean|average|合计|总计", re.IGNORECASE)


def read_table(
    chunks: Iterator[list[Row]],
    options: ReadOptions,
    on_error: Callable[[InvalidInputError], None] | None = None,
) -> Iterator[RawBlock]:
    """Yield a block for each chunk of rows. The first rows of data determine the schema.

    Args:
        chunks: The rows, in the groups in which they were read.
        options: The options of `load`.
        on_error: Receives the error of each invalid row, which is then skipped. By default it is raised.
    """
    titles, header, data, chunks = _read_header(chunks)
    width = len(header) or Counter(len(row.fields) for row in data).most_common(1)[0][0]
    check_size(1, width)
    # With `on_error`, rows of another width are reported later, in order.
    valid_rows = [row for row in data if len(row.fields) == width] if on_error else []
    if not (first_rows := _validate_rows(valid_rows or data, header, width)):
        raise FileFormatError(NO_DATA_MESSAGE)
    decimal = options.use("decimal") or cell_parsing.infer_decimal_mark(first_rows[:20])
    notes = {"title lines": ", ".join(str(row.line) for row in titles)} if titles else {}

    if has_samples_in_rows(header, first_rows, options):
        rows = (_check_repeated_headers(chunk, header, width) for chunk in chain([data], chunks))
        yield read_sample_rows(rows, header, decimal, options).add_notes(notes)
        return
    schema = infer_schema(header, first_rows, options)
    for column in schema.unread:
        if header and is_antenna_name(header[column]):
            antennas = [row.fields[column] for row in first_rows]
            check_antenna_column(header[column], antennas, len(schema.samples), options)
    sample_names = [header[column] for column in schema.samples if header]
    common = {
        "frequency": _parse_header_frequencies(sample_names, options) if header else None,
        "variable_name": sample_names[0] if header else "",
        "notes": notes | _describe_schema(schema, header),
    }

    def parse_chunk(chunk: list[Row]) -> Iterator[RawBlock]:
        try:
            rows = _validate_rows(chunk, header, width)
            block = _parse_rows(rows, header, schema, decimal, options) if rows else None
        except InvalidInputError as error:
            if on_error is None:
                raise
            if len(chunk) == 1:
                on_error(error)
            else:  # Bisection keeps the valid rows in few blocks.
                yield from parse_chunk(chunk[: len(chunk) // 2])
                yield from parse_chunk(chunk[len(chunk) // 2 :])
            return
        if block is not None:
            yield block.replace(**common)

    for chunk in chain([data], chunks):
        yield from parse_chunk(chunk)


def _read_header(chunks: Iterator[list[Row]]) -> tuple[list[Row], list[str], list[Row], Iterator[list[Row]]]:
    """Return the title rows, the header, the first rows of data and the remaining chunks."""
    rows: list[Row] = []
    for chunk in chunks:
        rows += chunk
        if parts := split_header(rows):
            break
        if len(rows) > MAX_TITLE_ROWS:
            raise FileFormatError(NO_DATA_MESSAGE)
    else:
        raise FileFormatError(NO_DATA_MESSAGE)
    # A table that starts in a spreadsheet's second or a later column has empty columns before it.
    if margin := min(_count_leading_blanks(row) for row in parts[2]):
        titles_and_header = rows[: len(rows) - len(parts[2])]
        widest = max(titles_and_header, key=lambda row: len(row.fields), default=parts[2][0])
        margin = min(margin, _count_leading_blanks(widest))
        parts = split_header(_remove_margin(rows, margin)) or parts
        chunks = (_remove_margin(chunk, margin) for chunk in chunks)
    titles, header, data = parts
    if any(_BEGIN.fullmatch(" ".join(row.fields)) for row in titles):
        return titles, header, _read_until_end(chain([data], chunks)), iter(())
    return titles, header, data, chunks


def _count_leading_blanks(row: Row) -> int:
    return next(index for index, field in enumerate(row.fields) if field.strip())


def _remove_margin(rows: list[Row], margin: int) -> list[Row]:
    return [row._replace(fields=row.fields[min(margin, _count_leading_blanks(row)) :]) for row in rows]


def _read_until_end(chunks: Iterable[list[Row]]) -> list[Row]:
    """Return the data of a network analyzer's file, which is between the lines BEGIN and END."""
    rows = [row for chunk in chunks for row in chunk if not row.fields[0].startswith("!")]
    end = next((row for row in rows if row.fields[0].strip() == "END"), None)
    if end is None or len(rows) == 1:
        raise FileFormatError(
            "the file is truncated: it has a line BEGIN but no END after data. Export it again."
        )
    if end is not rows[-1]:
        raise FileFormatError(f"more data follows the END on line {end.line}. Export one channel per file.")
    return rows[:-1]


def _check_repeated_headers(rows: list[Row], header: list[str], width: int) -> list[Row]:
    """Return `_validate_rows` without the header of each further run, as in CST's parameter sweeps."""

    def normalize(names: list[str]) -> list[str]:
        return [re.sub(r'\([^)]*\d[^)]*\)|[#"\s]', "", name) for name in names]  # without the run's number

    kept = []
    for row in rows:
        is_header = len(row.fields) == width > 1 and row.fields[0].startswith("#") and header
        if not is_header or cell_parsing.is_data_row(row.fields):
            kept.append(row)
        elif normalize(row.fields) != normalize(header):
            raise FileFormatError(
                f"line {row.line} starts more data, of {row.fields[1]}. Export one quantity per file."
            )
    return _validate_rows(kept, header, width)


def _validate_rows(rows: list[Row], header: list[str], width: int) -> list[Row]:
    """Return the rows without comments and repeated headers. Raise if one has another width."""
    rows = [row for row in rows if not _is_comment(row, width)]
    for row in rows:
        if len(row.fields) == width:
            continue
        if not _has_optional_fields_missing(row, header):
            raise InvalidInputError(
                f"line {row.line} has {len(row.fields)} field{'s' * (len(row.fields) > 1)}, but "
                f"{'the header has' if header else 'other lines have'} {width}. Repair or remove that line."
            )
        row.fields.extend([""] * (width - len(row.fields)))
    return [row for row in rows if row.fields != header]


def _has_optional_fields_missing(row: Row, header: list[str]) -> bool:
    """Return whether a short row lacks only a remark, or angles whose fields are present but empty."""
    missing_roles = [get_role(name) for name in header[len(row.fields) :]]
    if any(role in METADATA_ROLES for role in missing_roles):
        return all(missing_roles) and len(missing_roles) <= row.trailing_blanks
    return len(missing_roles) == 1 and mask_numbers(header[-1]) != mask_numbers(header[-2])


def _is_comment(row: Row, width: int) -> bool:
    has_marker = row.fields[0].startswith(("!", "#", "%"))
    return (
        has_marker and not cell_parsing.is_data_row(row.fields) and (width == 1 or len(row.fields) != width)
    )


def _describe_schema(schema: TableSchema, header: list[str]) -> dict[str, str]:
    notes = {"header": ", ".join(header if len(header) < 7 else [*header[:3], "...", *header[-2:]])}
    for name, columns in (("labels from", schema.labels), ("not read", schema.unread)):
        notes[name] = ", ".join((header and header[column]) or f"column {column}" for column in columns)
    return {name: text for name, text in notes.items() if text}


def _parse_rows(
    rows: list[Row], header: list[str], schema: TableSchema, decimal: str, options: ReadOptions
) -> RawBlock:
    """Parse rows of one echo each."""
    values, fields = parse_matrix(rows, schema.samples, decimal), dict[str, Any]()
    if len(schema.labels) == 1:
        fields["labels"] = parse_texts(rows, schema.labels[0])
    elif schema.labels:
        class_indices = to_labels(cell_parsing.parse_flags(rows, schema.labels))
        fields["labels"] = get_one_hot_class_names(header, schema.labels)[class_indices]
    _check_totals_row(values, fields.get("labels"), rows[-1].line)
    if schema.channel_names:
        values = values.reshape(len(rows), len(schema.channel_names), -1)
        names = schema.channel_names
        if schema.has_iq_pairs:
            values, names = values[:, 0::2] + 1j * values[:, 1::2], names[::2]
        fields |= {
            "axes": ("frames", "channels", "samples"),
            "channel_names": names if len(names) > 1 else None,
        }
    for role, column in schema.metadata.items():
        if role in ("polarization", "groups"):
            fields[role] = parse_texts(rows, column)
        elif role != "cell_size":
            fields |= convert_angle(
                header[column], cell_parsing.parse_optional_numbers(rows, column, decimal)
            )
        elif len(sizes := np.unique(parse_matrix(rows, [column], decimal).real)) == 1:
            fields["cell_size"] = abs(convert_to_meters(header[column], sizes[0]))
        else:
            raise InvalidInputError(f"the column {header[column]} has several sizes. Save one size per file.")
    assumptions = Assumption.NONE if schema.are_samples_named else get_column_assumption(options)
    if not schema.labels and options.echoes_in is None:
        assumptions |= Assumption.ECHOES_IN_ROWS
    return RawBlock(values=values, origin=Origin.TABLE, assumptions=assumptions, **fields)


def _check_totals_row(values: np.ndarray, labels: np.ndarray | None, line: int) -> None:
    is_sum = len(values) > 3 and values[-1].any() and np.allclose(values[:-1].sum(0), values[-1], 1e-4, 0)
    if is_sum or (labels is not None and _TOTALS.fullmatch(labels[-1])):
        raise InvalidInputError(f"line {line} is a total of the other rows, not an echo. Remove it.")


def _parse_header_frequencies(names: list[str], options: ReadOptions) -> np.ndarray | None:
    axis = np.array([parse_number(name) for name in names], complex).real
    is_axis = np.isfinite(axis).all() and (axis.max() >= 1e6 or options.frequency_unit)
    return convert_to_hertz("the header", axis, options) if is_axis and options.allows_sweeps else None
