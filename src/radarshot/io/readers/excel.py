"""Excel workbooks: one worksheet, read as a table."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl

from radarshot.exceptions import AmbiguousInputError, FileFormatError, Option
from radarshot.io.lazy_arrays import translate_parser_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.tables.cell_parsing import Row, is_data_row, to_rows
from radarshot.io.tables.table import NO_DATA_MESSAGE, read_table
from radarshot.utils.limits import check_memory

_CHUNK_ROWS = 1024


def read_excel(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read the worksheet that `key` names, or else the only one with numbers."""
    with path.open("rb") as stream:
        yield from read_table(_iterate_rows(_select_sheet(_open_sheets(stream), options.use("key"))), options)


def read_first_sheet(path: Path) -> list[Row]:
    """Return all rows of the first worksheet."""
    with path.open("rb") as stream:
        sheet = next(iter(_open_sheets(stream).values()))
        return [row for chunk in _iterate_rows(sheet) for row in chunk]


def _open_sheets(stream: IO[bytes]) -> dict[str, Any]:
    with translate_parser_errors("Excel workbook"), warnings.catch_warnings(action="ignore"):
        uncompressed_size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        check_memory(uncompressed_size, "The worksheets", "Save the data as CSV.")
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    return {sheet.title: sheet for sheet in sheets}


def _select_sheet(sheets: dict[str, Any], key: str | None) -> Any:
    if key is None:
        first_rows = {name: next(_iterate_rows(sheet), []) for name, sheet in sheets.items()}
        names = [name for name, rows in first_rows.items() if any(is_data_row(row.fields) for row in rows)]
        if len(names) > 1:
            raise AmbiguousInputError(
                t"the sheets {', '.join(names)} have numbers. Select one, as in {Option('key', names[0])}."
            )
        if not names:
            raise FileFormatError(NO_DATA_MESSAGE)
        key = names[0]
    if key not in sheets:
        raise AmbiguousInputError(t"there is no sheet for {Option('key', key)}, only {', '.join(sheets)}.")
    return sheets[key]


def _iterate_rows(sheet: Any) -> Iterator[list[Row]]:
    sheet.reset_dimensions()  # Some programs write wrong dimensions, which would truncate the sheet.
    records = enumerate(sheet.iter_rows(values_only=True), 1)
    while True:
        with translate_parser_errors("Excel workbook"):
            chunk = list(islice(records, _CHUNK_ROWS))
        if not chunk:
            return
        yield to_rows((line, ["" if cell is None else str(cell) for cell in row]) for line, row in chunk)
