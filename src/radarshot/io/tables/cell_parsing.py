"""Parse the fields of a table as people and spreadsheets write them."""

import cmath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, Option

_MISSING = re.compile(r"n/?a|null|none|-+|#[A-Z/0]+[!?]?", re.IGNORECASE)
_OTHER_DECIMAL_MARK = {"point": ",", "comma": "."}
# A thousands separator is unambiguous only beside a different decimal mark.
_THOUSANDS = re.compile(r"-?\d{1,3}([,.' ])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+")
_AMBIGUOUS_COMMA = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_INTEGER_AS_FLOAT = re.compile(r"\d+[.,]0+|\d[.,]\d+e\+\d+", re.IGNORECASE)
_SPACED_SIGN = re.compile(r"\s*([-+])\s*")


class Row(NamedTuple):
    """A line number from 1, its fields, and the number of empty fields that were removed from its end."""

    line: int
    fields: list[str]
    trailing_blanks: int = 0


def to_rows(records: Iterable[tuple[int, list[str]]]) -> list[Row]:
    """Convert numbered records to rows, without empty rows and the empty fields that spreadsheets append."""
    rows = []
    for line, fields in records:
        field_count = len(fields)
        while fields and not fields[-1].strip():
            fields.pop()
        if fields:
            rows.append(Row(line, fields, field_count - len(fields)))
    return rows


def parse_number(field: str, decimal: str | None = None) -> complex | None:
    """Parse `1.5`, `1,5` or `1+2i`, or return None for text. Without `decimal`, either mark is valid."""
    text = field.strip()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if len(text) > 6 and (grouped := _THOUSANDS.fullmatch(text)):
        text = text.replace(grouped[1], "")
    if "_" in text or (decimal and _OTHER_DECIMAL_MARK[decimal] in text):
        return None
    text = text.replace(",", ".")
    try:
        return float(text)
    except ValueError:
        # Only complex numbers may have parentheses. In a spreadsheet, (0.5) means −0.5.
        if not any(map(str.isdigit, text)) or not re.search("[ij]", text, re.IGNORECASE):
            return None
    try:
        return complex(_SPACED_SIGN.sub(r"\1", text).replace("i", "j"))
    except ValueError:
        return None


def is_data_row(fields: Sequence[str]) -> bool:
    """Return whether a row is mostly numbers or missing values, and so not a title or header."""
    filled = [field.strip() for field in fields[:64] if field.strip()]
    number_count = sum(parse_number(field) is not None or bool(_MISSING.fullmatch(field)) for field in filled)
    return number_count > min(len(filled) / 2, 8)


def is_text_column(fields: Sequence[str]) -> bool:
    """Return whether a column is mostly words, or numbers with leading zeros such as 007."""
    filled = [field.strip() for field in fields if field.strip()]
    words = [field for field in filled if parse_number(field) is None or re.fullmatch(r"0\d+", field)]
    return bool(words) and 2 * len(words) >= len(filled)


def infer_decimal_mark(rows: Sequence[Row]) -> str:
    """Return "point" or "comma", whichever is the last mark in more numbers."""
    if not any("," in field for row in rows for field in row.fields):
        return "point"
    numbers = [field for row in rows for field in row.fields if parse_number(field) is not None]
    commas = [field.strip() for field in numbers if field.rfind(",") > field.rfind(".")]
    point_count = sum(field.rfind(".") > field.rfind(",") for field in numbers)
    if commas and not point_count and all(map(_AMBIGUOUS_COMMA.fullmatch, commas)):
        raise AmbiguousInputError(
            t"the comma in {commas[0]} may separate decimals or thousands. "
            t"Set {Option('decimal', 'comma')}, or save the file without thousands separators."
        )
    return "comma" if len(commas) > point_count else "point"


def parse_matrix(rows: Sequence[Row], columns: Sequence[int], decimal: str) -> np.ndarray:
    """Parse numeric columns to an array of shape (rows, columns)."""
    if list(columns) == list(range(columns[0], columns[-1] + 1)):
        fields = [row.fields[columns[0] : columns[-1] + 1] for row in rows]
    else:
        fields = [[row.fields[column] for column in columns] for row in rows]
    try:
        if decimal == "point" and np.isfinite(matrix := np.array(fields, float)).all():
            return matrix
    except ValueError:
        pass
    return np.array([[_parse_value(row, column, decimal) for column in columns] for row in rows])


def parse_optional_numbers(rows: Sequence[Row], column: int, decimal: str) -> np.ndarray:
    """Parse one real column, with NaN for a missing value."""
    return np.array(
        [
            np.nan if _is_missing(row.fields[column]) else _parse_value(row, column, decimal).real
            for row in rows
        ]
    )


def parse_flags(rows: Sequence[Row], columns: Sequence[int]) -> np.ndarray:
    """Parse columns of 0 and 1, or of False and True. Other text gives NaN."""
    booleans = {"true": 1, "false": 0}
    texts = [[row.fields[column].strip().lower() for column in columns] for row in rows]
    return np.array([[booleans.get(text, parse_number(text)) for text in row] for row in texts], complex).real


def parse_texts(rows: Sequence[Row], column: int) -> np.ndarray:
    """Parse a column of labels. `007` and `NA` are unchanged; `1.0` and `1.000e+00` become `1`."""
    texts = []
    for row in rows:
        if not (text := " ".join(unicodedata.normalize("NFC", row.fields[column]).split())):
            raise InvalidInputError(
                f"line {row.line}, column {column} is empty. Fill it in or remove the echo."
            )
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise InvalidInputError(t"line {row.line} has undecodable bytes. Set {Option('encoding')}.")
        if _INTEGER_AS_FLOAT.fullmatch(text) and (value := float(text.replace(",", "."))).is_integer():
            text = str(int(value))
        texts.append(text)
    return np.array(texts)


def _is_missing(field: str) -> bool:
    field = field.strip()
    return field.lower() in ("", "nan") or bool(_MISSING.fullmatch(field))


def _parse_value(row: Row, column: int, decimal: str) -> complex:
    field = row.fields[column].strip()
    value = parse_number(field, decimal)
    # A magnitude of zero is −inf in dB.
    if value is not None and (cmath.isfinite(value) or value == -np.inf):
        return value
    if value is None and parse_number(field) is not None:
        problem = t"has no decimal {decimal}. Use one mark throughout, and name it with {Option('decimal')}"
    elif value is not None or _is_missing(field):
        problem = t"is a missing value. Repair or remove that echo"
    else:
        problem = (
            t"is not a number. Repair it or, for a column of labels, set {Option('label_column', column)}"
        )
    raise InvalidInputError(t"on line {row.line}, {field[:40]!r} in column {column} {problem}.")
