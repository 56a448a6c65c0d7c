"""Delimited text, from a file or as it arrives on standard input."""

import codecs
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from radarshot.exceptions import (
    AmbiguousInputError,
    FileFormatError,
    InvalidInputError,
    LimitExceededError,
    Option,
)
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.tables.cell_parsing import Row, is_data_row, parse_number, to_rows
from radarshot.io.tables.table import MAX_TITLE_ROWS, read_table
from radarshot.utils.limits import MAX_CELLS

# The largest number of bytes in one read.
CHUNK_BYTES = 2**22

# The comma is last, so that in a tie it is the decimal mark.
_DELIMITERS = "\t;| ,"
_MAX_LINE_LENGTH = 64 * MAX_CELLS
_ONE_OR_TWO_NUMBERS = re.compile(r"-?\d+(,\d+(e[-+]?\d+)?)?", re.IGNORECASE)
# Control characters other than white space. 11% of random bytes are among them.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def read_delimited_text(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read a CSV file, or a table with any other common delimiter."""
    with path.open("rb") as stream:
        lines = _iterate_lines(stream, options, "strict")
        yield from read_table(_iterate_rows(lines, options, _split_records), options)


def read_text_stream(
    options: ReadOptions, on_error: Callable[[InvalidInputError], None]
) -> Iterator[RawBlock]:
    """Read a table from standard input. Each line is parsed alone, so a corrupt one affects no other."""
    lines = _iterate_lines(sys.stdin.buffer, options, "replace")
    return read_table(_iterate_rows(lines, options, _split_each_line), options, on_error)


def decode_file(path: Path, options: ReadOptions, errors: str = "strict") -> str:
    """Return the contents of a text file."""
    data = path.read_bytes()
    with _translate_decoding_errors():
        return data.decode(_get_encoding(data, options), errors)


def _get_encoding(start: bytes, options: ReadOptions) -> str:
    """Return the option `encoding`, or else the Unicode encoding as JSON detects it. Reject binary data."""
    encoding = options.use("encoding") or json.detect_encoding(start)
    # UTF-16 decodes almost any bytes, so binary data also shows as a lack of digits.
    text = start[:4096].decode(encoding, "replace")
    is_wide = encoding.startswith(("utf-16-", "utf-32-")) and not re.search(
        "[0-9A-Za-z][0-9 ,.;\t\r\n]", text
    )
    if len(text) > 16 and (is_wide or len(_CONTROL_CHARACTER.findall(text)) > 0.03 * len(text)):
        raise FileFormatError(
            "this is binary data of an unknown format, not text. Convert it with the sensor's software, or "
            "read it with np.fromfile and save it as .npy."
        )
    return encoding


@contextmanager
def _translate_decoding_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise AmbiguousInputError(
            t"the text is not valid {getattr(error, 'encoding', 'in that encoding')}. Save it as UTF-8, or "
            t"name its encoding, as in {Option('encoding', 'cp1252')} for Western Windows or gbk for Chinese."
        ) from None


def _iterate_lines(stream: Any, options: ReadOptions, errors: str) -> Iterator[list[str]]:
    """Yield the complete lines of each read. `read1` blocks only while no byte is available."""
    data = stream.read1(CHUNK_BYTES)
    byte_decoder = codecs.getincrementaldecoder(_get_encoding(data, options))(errors)
    decoder, partial_line = io.IncrementalNewlineDecoder(byte_decoder, translate=True), ""
    with _translate_decoding_errors():
        while data:
            *lines, partial_line = (partial_line + decoder.decode(data)).split("\n")
            if len(partial_line) > _MAX_LINE_LENGTH:
                raise LimitExceededError(
                    f"a line has more than {MAX_CELLS:,} samples. Save one echo per line."
                )
            # The last line of a file belongs to the last chunk, even without a final line break.
            if stream.seekable() and len(data) < CHUNK_BYTES:
                break
            yield lines
            data, lines = stream.read1(CHUNK_BYTES), []
        yield [*(lines if data else []), *(partial_line + decoder.decode(b"", final=True)).split("\n")]


def _iterate_rows(
    chunks: Iterator[list[str]],
    options: ReadOptions,
    split: Callable[[list[str], str], Iterator[tuple[int, list[str]]]],
) -> Iterator[list[Row]]:
    first_lines: list[str] = []
    for lines in chunks:
        first_lines += lines
        if delimiter := _infer_delimiter(first_lines, options):
            break
        if len(first_lines) > MAX_TITLE_ROWS:
            return
    else:
        return
    line_count = 0
    for lines in chain([first_lines], chunks):
        yield to_rows((line_count + number, record) for number, record in split(lines, delimiter))
        line_count += len(lines)


def _split_records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    records = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for record in records:
            yield records.line_num, record
    except csv.Error as error:
        raise FileFormatError(f"invalid CSV ({error}). Check that every quotation mark is closed.") from None


def _split_each_line(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Split lines independently, so that an unclosed quotation mark does not extend to the next."""
    for number, line in enumerate(lines, 1):
        yield number, next(_split_records([line], delimiter))[1]


def _infer_delimiter(lines: list[str], options: ReadOptions) -> str | None:
    """Return the delimiter that gives the most numbers, or None if the lines are only titles and headers."""
    numeric_lines = [line for line in lines if re.search(r"\d", line)]
    sample = [line[:500] for line in numeric_lines[-1 :: -max(len(numeric_lines) // 5, 1)]]

    def count_numbers(delimiter: str) -> int:
        records = filter(is_data_row, (record for _, record in _split_each_line(sample, delimiter)))
        return sum(parse_number(field) is not None for record in records for field in record)

    counts = {delimiter: count_numbers(delimiter) for delimiter in _DELIMITERS}
    best = max(counts, key=counts.__getitem__)
    comma_lines = [line.strip() for line in sample if re.fullmatch(r"[\d\s,eE+-]+", line)]
    if best == "," and comma_lines and all(map(_ONE_OR_TWO_NUMBERS.fullmatch, comma_lines)):
        if options.decimal is None:
            raise AmbiguousInputError(
                t"lines such as {comma_lines[0]} may be one number or two. "
                t"Set {Option('decimal', 'comma')} for one, or {Option('decimal', 'point')} for two."
            )
        return "," if options.decimal == "point" else ";"
    return best if counts[best] else None
