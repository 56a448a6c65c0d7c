"""Labels in a separate file, such as y.csv beside X.csv."""

import csv
import re
from pathlib import Path

import numpy as np

from radarshot.echoes import Echoes, strip_row_suffix
from radarshot.exceptions import AmbiguousInputError, InputNotFoundError, InvalidInputError, Option
from radarshot.io.dispatch import prefix_errors
from radarshot.io.field_names import get_role
from radarshot.io.options import ReadOptions
from radarshot.io.readers.text import decode_file
from radarshot.io.tables.cell_parsing import Row, is_text_column, parse_flags, parse_texts, to_rows
from radarshot.io.tables.columns import is_one_hot, to_labels
from radarshot.io.tables.schema import get_one_hot_class_names


def apply_label_file(echoes: Echoes, path: Path, options: ReadOptions) -> Echoes:
    """Return the echoes with the labels, and any groups, of a file with one line per echo or per file."""
    if not path.is_file():
        raise InputNotFoundError(t"{Option('label_file')} does not exist: {path}")
    with prefix_errors(path):
        rows = _read_rows(path, options)
        if len(rows) == 1 and len(rows[0].fields) == len(echoes) > 1:
            rows = [Row(1, [field]) for field in rows[0].fields]
        if not rows or len({len(row.fields) for row in rows}) > 1:
            raise InvalidInputError("all lines must have the same columns. Save one label per line.")
        header = rows.pop(0).fields if _has_header(rows, len(echoes)) else []
        roles = [get_role(name) for name in header] or [None] * len(rows[0].fields)
        if options.group_key in header:
            roles[header.index(options.use("group_key"))] = "groups"
        columns = [parse_texts(rows, column) for column in range(len(roles))]
        indices = _match_rows(echoes, columns, roles)
        labels = _find_labels(rows, columns, header, roles)
    groups = columns[roles.index("groups")][indices] if "groups" in roles else echoes.groups
    notes = echoes.notes | {"labels from": path.name}
    return echoes.replace(labels=labels[indices], groups=groups, notes=notes)


def _read_rows(path: Path, options: ReadOptions) -> list[Row]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from radarshot.io.readers.excel import read_first_sheet

        return read_first_sheet(path)
    if suffix in (".npy", ".npz", ".mat"):
        return _read_array_rows(path)
    lines = decode_file(path, options).splitlines()
    delimiter = max(",;\t", key="".join(lines[:50]).count)
    if all(re.fullmatch(r"[-+.\deE ]*", line) for line in lines):
        lines, delimiter = [line.strip() for line in lines], " "
    return to_rows(enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1))


def _read_array_rows(path: Path) -> list[Row]:
    if path.suffix.lower() == ".mat":
        from radarshot.io.readers.matlab import load_variables
    else:
        from radarshot.io.readers.npy import load_variables
    variables = load_variables(path)
    arrays = [array for name, array in variables.items() if len(variables) == 1 or get_role(name) == "labels"]
    if len(arrays) != 1:
        raise InvalidInputError(f"the file has {', '.join(variables)}. Save the labels alone, or as `label`.")
    if arrays[0].dtype.hasobject:
        raise InvalidInputError(arrays[0].reason)
    matrix = np.atleast_1d(arrays[0].squeeze()).astype(str)
    return to_rows(enumerate(matrix.reshape(len(matrix), -1).tolist(), 1))


def _has_header(rows: list[Row], echo_count: int) -> bool:
    first, rest = rows[0].fields, rows[1:]
    if any(get_role(name) and not any(name in row.fields for row in rest) for name in first):
        return True
    is_numbered = first == [str(index) for index in range(len(first))]  # as pandas writes unnamed columns
    is_unique_text = all(row.fields != first for row in rest) and is_text_column(first)
    return len(rest) == echo_count and (is_numbered or is_unique_text)


def _match_rows(echoes: Echoes, columns: list[np.ndarray], roles: list[str | None]) -> np.ndarray:
    """Return each echo's row: by file name if a column has them, which gets the role "index", or in order."""
    files = [Path(strip_row_suffix(echoes.source(row))) for row in range(len(echoes))]
    for index, column in enumerate(columns if len(columns) > 1 and len(set(files)) > 1 else ()):
        row_by_name = {name.replace("\\", "/"): row for row, name in enumerate(column)}
        spellings = ((f"{file.parent.name}/{file.name}", file.name, file.stem) for file in files)
        rows = [next((row_by_name[n] for n in names if n in row_by_name), None) for names in spellings]
        if len(row_by_name) == len(column) and 2 * rows.count(None) < len(rows):
            if None in rows:
                raise InvalidInputError(f"there is no line for {files[rows.index(None)].name}. Add one.")
            roles[index] = "index"
            return np.array(rows)
    if len(columns[0]) != len(echoes):
        raise AmbiguousInputError(
            t"there are {len(columns[0]):,} labels for {len(echoes):,} echoes. Save one for each or, if each "
            t"column of the data is an echo, set {Option('echoes_in', 'columns')}."
        )
    return np.arange(len(echoes))


def _find_labels(
    rows: list[Row], columns: list[np.ndarray], header: list[str], roles: list[str | None]
) -> np.ndarray:
    candidates = [index for index, role in enumerate(roles) if role in (None, "labels")]
    if is_one_hot(flags := parse_flags(rows, candidates)):
        return get_one_hot_class_names(header, candidates)[to_labels(flags)]
    if len(candidates) > 1:
        named = [index for index in candidates if roles[index]]
        counter = [str(row) for row in range(len(rows) + 1)]
        candidates = named or [
            n for n in candidates if columns[n].tolist() not in (counter[:-1], counter[1:])
        ]
    if len(candidates) != 1:
        raise InvalidInputError("it is ambiguous which column holds the labels. Name that column `label`.")
    return columns[candidates[0]]
