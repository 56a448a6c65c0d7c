"""Touchstone files, versions 1 and 2, from network analyzers. Each file is one echo.

scikit-rf's parser is not used: it takes overlapping segments for noise data, mis-scales normalized Y, G and
H parameters, leaves half of a two-port triangle uninitialized, and accepts truncated files.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from radarshot.exceptions import FileFormatError
from radarshot.io.lazy_arrays import translate_parser_errors
from radarshot.io.options import HERTZ_PER_UNIT, ReadOptions
from radarshot.io.raw_block import RawBlock, check_size
from radarshot.io.readers.text import decode_file
from radarshot.io.s_parameters import select_s_parameters
from radarshot.utils.limits import check_limit

_MAX_PORTS = 99
_NOISE_COLUMNS = 5
# For each port, 1 where the parameters give its voltage from its current, and −1 for the reverse.
_PORT_SIGNS = {"z": (1,), "y": (-1,), "h": (1, -1), "g": (-1, 1)}


def read_touchstone(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read the selected S-parameters as one sweep."""
    # Only comments may be other than ASCII.
    settings, keywords, lines = _parse_sections(decode_file(path, options, errors="replace"))
    with translate_parser_errors("Touchstone file"):
        ports = int(keywords.get("number of ports") or path.suffix[2:-1])
    check_limit(ports, _MAX_PORTS, "ports", "Export only the radar's ports.")
    frequency, matrix = _parse_network(settings, keywords, lines, ports)
    parameters = {
        f"S{receiver + 1}{'_' * (ports > 9)}{transmitter + 1}": matrix[None, :, receiver, transmitter]
        for receiver, transmitter in np.ndindex(ports, ports)
    }
    block = select_s_parameters(parameters, options).replace(frequency=frequency)
    mode_order = keywords.get("mixed-mode order")
    yield block.add_notes({"ports": mode_order.upper()}) if mode_order else block


def _parse_sections(content: str) -> tuple[list[str], dict[str, str], list[list[str]]]:
    """Return the words of the option line, the keywords of version 2, and the words of each data line."""
    settings: list[str] = []
    keywords: dict[str, str] = {}
    lines, section = [], "network data"
    for raw_line in content.lower().splitlines():
        line = raw_line.partition("!")[0].strip()
        if line.startswith("#"):
            settings = settings or line[1:].split()
        elif keyword := re.match(r"\[(.*?)\](.*)", line):
            section = " ".join(keyword[1].split())
            keywords[section] = keyword[2].strip()
        elif line and section in ("reference", "mixed-mode order"):
            keywords[section] += f" {line}"
        elif line and section not in ("noise data", "begin information", "end"):
            lines.append(line.split())
    return settings, keywords, lines


def _parse_network(
    settings: list[str], keywords: dict[str, str], lines: list[list[str]], ports: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies in Hz, and the scattering matrix at each."""
    resistance_index = settings.index("r") if "r" in settings else len(settings)
    known = {*HERTZ_PER_UNIT, "s", *_PORT_SIGNS, "ri", "ma", "db"}
    if unknown := [word for word in settings[:resistance_index] if word not in known]:
        raise FileFormatError(f"the option line has the unknown word {unknown[0]!r}. Export it again.")
    is_version_2 = keywords.get("version", "1").startswith("2")
    if ports == 2 and not is_version_2:
        lines = _remove_noise_data(lines)
    triangle = {"lower": np.tril_indices, "upper": np.triu_indices}.get(keywords.get("matrix format", "full"))
    rows, columns = triangle(ports) if triangle else np.indices((ports, ports)).reshape(2, -1)
    if ports == 2 and "12_21" not in keywords.get("two-port data order", ""):
        rows, columns = columns, rows
    table = _parse_table(lines, 1 + 2 * len(rows), keywords.get("number of frequencies"))

    first, second = table[:, 1::2], table[:, 2::2]
    matrix = np.zeros((len(table), ports, ports), complex)
    with np.errstate(all="ignore"):
        magnitude = 10 ** (first / 20) if "db" in settings else first
        values = first + 1j * second if "ri" in settings else magnitude * np.exp(1j * np.radians(second))
        if triangle:
            matrix[:, columns, rows] = values
        matrix[:, rows, columns] = values
        if parameter_type := next((word for word in settings if word in _PORT_SIGNS), None):
            # Version 1 gives these parameters normalized, and version 2 in ohms and siemens.
            ohms = keywords.get("reference", "").split() or settings[resistance_index + 1 :] or ["50"]
            with translate_parser_errors("Touchstone file"):
                matrix = _convert_to_scattering(
                    matrix, parameter_type, np.array(ohms if is_version_2 else [1], float)
                )
        unit = next(
            (HERTZ_PER_UNIT[word] for word in settings if word in HERTZ_PER_UNIT), HERTZ_PER_UNIT["ghz"]
        )
        return table[:, 0] * unit, matrix


def _remove_noise_data(lines: list[list[str]]) -> list[list[str]]:
    """Noise parameters follow a two-port's data in shorter lines, and start again at a lower frequency."""
    end = len(lines)
    while end and len(lines[end - 1]) == _NOISE_COLUMNS:
        end -= 1
    with translate_parser_errors("Touchstone file"):
        restarts = 0 < end < len(lines) and float(lines[end][0]) <= float(lines[end - 1][0])
    return lines[:end] if restarts else lines


def _parse_table(lines: list[list[str]], width: int, declared_count: str | None) -> np.ndarray:
    """Return one row per frequency. A row starts a line, and may span several."""
    with translate_parser_errors("Touchstone file"):
        numbers = np.array([word for line in lines for word in line], float)
        count = int(declared_count) if declared_count else len(numbers) // width
    check_size(1, max(count, 1) if len(numbers) else 0)
    line_ends = np.cumsum([len(line) for line in lines])
    if len(numbers) != count * width or not np.isin(width * np.arange(1, count + 1), line_ends).all():
        raise FileFormatError(
            f"truncated or corrupt: the {len(numbers):,} numbers are not {count:,} frequencies of "
            f"{width} each. Export it again."
        )
    return numbers.reshape(count, width)


def _convert_to_scattering(parameters: np.ndarray, parameter_type: str, ohms: np.ndarray) -> np.ndarray:
    """S = D (P − I)(P + I)⁻¹, for normalized impedance, admittance or hybrid parameters P."""
    identity = np.eye(parameters.shape[-1])
    signs = np.broadcast_to(_PORT_SIGNS[parameter_type], len(identity))
    scale = ohms ** (-signs / 2)
    normalized = scale[:, None] * parameters * scale
    return signs[:, None] * (normalized - identity) @ np.linalg.inv(normalized + identity)
