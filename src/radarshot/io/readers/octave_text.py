"""Octave's default text format: for each variable, `# key: value` lines and then its data."""

import math
import re
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import translate_parser_errors

_KEYWORD = re.compile(r"[#%] (\w+): ?(.*)")


def load_octave_text(path: Path) -> dict[str, Any]:
    """Return the variables, with structs as dicts and cell arrays as lists."""
    with translate_parser_errors("Octave text file"):
        lines = deque(path.read_text("utf-8").splitlines())
        variables: dict[str, Any] = {}
        while lines:
            if lines[0].startswith(("# name:", "% name:")):
                variables.update([_parse_variable(lines)])
            elif (line := lines.popleft()).strip() and not line.startswith(("#", "%")):
                raise ValueError(f"unexpected line {line[:40]!r}")
        return variables


def _parse_variable(lines: deque[str]) -> tuple[str, Any]:
    """Consume one variable."""
    name, value_type = _parse_keyword(lines), _parse_keyword(lines).removeprefix("global ")
    if value_type in ("string", "sq_string"):
        rows = []
        for _ in range(int(_parse_keyword(lines))):
            _parse_keyword(lines)  # the length of the row
            rows.append(lines.popleft())
        return name, rows[0] if len(rows) == 1 else np.array(rows)
    if value_type == "scalar struct":
        _parse_shape(lines)
        return name, dict(_parse_variable(lines) for _ in range(int(_parse_keyword(lines))))
    if value_type == "cell":
        return name, [_parse_variable(lines)[1] for _ in range(math.prod(_parse_shape(lines)[0]))]
    if value_type.endswith("range"):
        lines.popleft()  # "# base, limit, increment"
        base, limit, increment = map(float, lines.popleft().split()[:3])
        return name, np.arange(base, limit + increment / 2, increment)
    if "sparse" in value_type or not value_type.endswith(("scalar", "matrix", "bool")):
        raise FileFormatError(f"{name} has the Octave type {value_type!r}. Save the file with `save -v7`.")
    shape, order = _parse_shape(lines) if value_type.endswith("matrix") else ((), "C")
    data = []
    while lines and not lines[0].startswith(("#", "%")):
        data.append(lines.popleft())
    values = np.array(re.findall(r"[^\s(),]+", " ".join(data).replace("NA", "nan")), float)
    array = np.reshape(values.view(complex) if "complex" in value_type else values, shape, order)  # type: ignore[call-overload]
    return name, array.item() if array.size == 1 else array.squeeze()


def _parse_keyword(lines: deque[str]) -> str:
    """Consume the next `# key: value` line, and return the value."""
    while not (line := lines.popleft()).strip():
        pass
    if not (match := _KEYWORD.fullmatch(line)):
        raise ValueError(f"unexpected line {line[:40]!r}")
    return match[2].strip()


def _parse_shape(lines: deque[str]) -> tuple[tuple[int, ...], str]:
    """Return the shape and the element order: "F" after `ndims`, and "C" after `rows` and `columns`."""
    has_dimensions = "ndims" in lines[0]
    first = int(_parse_keyword(lines))
    if has_dimensions:
        return tuple(map(int, lines.popleft().split())), "F"
    return (first, int(_parse_keyword(lines))), "C"
