"""Monostatic sweeps from FEKO's far-field (.ffe) files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from radarshot.exceptions import AmbiguousInputError, FileFormatError, Option
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import RawBlock
from radarshot.io.readers.far_field import gather_sweeps
from radarshot.io.readers.text import decode_file

_COLUMNS = ("theta", "phi", "re(etheta)", "im(etheta)", "re(ephi)", "im(ephi)")
# Directions that differ by fewer degrees are equal.
_ANGLE_TOLERANCE = 1e-3


@dataclass
class _Section:
    """The field at one frequency, for one incident wave."""

    line: int
    headers: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    rows: list[list[float]] = field(default_factory=list)


def read_feko(path: Path, options: ReadOptions) -> Iterator[RawBlock]:
    """Read one sweep per incident direction. Requests with the same samples become channels."""
    # Only comments and names may be other than ASCII.
    requests = _group_requests(_parse_sections(decode_file(path, options, errors="replace").splitlines()))
    if not requests:
        raise FileFormatError("the file has no far field. Export one from an RCS request.")
    if (key := options.use("key")) is not None:
        selected = {name: part for name, part in requests.items() if key == name or key in name.split("/")}
        if not selected:
            raise AmbiguousInputError(t"{Option('key', key)} matches none of {', '.join(requests)}.")
        requests = selected
    samples, errors = {}, []
    for name, sections in requests.items():
        try:
            samples[name] = np.array([_extract_backscatter(section) for section in sections])
        except FileFormatError as error:
            errors.append(error)
    hint = t"Select one request, as in {Option('key', next(iter(samples), ''))}."
    if errors:
        raise AmbiguousInputError(t"{errors[0]} {hint}") if samples else errors[0]

    combined = np.concatenate(list(samples.values()))
    if len(np.unique(combined[:, :3], axis=0)) == len(combined):
        yield _build_sweeps(combined, options)  # The requests cover different angles or frequencies.
        return
    first, *others = blocks = [_build_sweeps(part, options) for part in samples.values()]
    for name in ("frequency", "azimuth", "elevation"):
        if not all(np.array_equal(getattr(first, name), getattr(other, name)) for other in others):
            raise AmbiguousInputError(t"the requests {', '.join(samples)} differ in {name}. {hint}")
    pairs = zip(samples, blocks, strict=True)
    yield first.replace(
        values=np.concatenate([block.values for block in blocks], 1),
        channel_names=tuple(
            f"{request}:{name}" for request, block in pairs for name in block.reading["parameter"].split(",")
        ),
        notes={
            "parameter": "; ".join(block.notes["parameter"] for block in blocks),
            "channels": ", ".join(samples),
        },
        # The requests may differ in their stronger component.
        reading={},
        sensor=None,
    )


def _group_requests(sections: Iterable[_Section]) -> dict[str, list[_Section]]:
    """Group the sections by configuration and request. A loop over polarizations repeats each wave."""
    requests: dict[str, list[_Section]] = {}
    wave_counts: Counter[tuple] = Counter()
    for section in sections:
        titles = (section.headers.get(f"{level} name") for level in ("configuration", "request"))
        name = "/".join(filter(None, titles)) or "request"
        direction = section.headers.get("incident wave direction") or str(section.rows[:1])
        wave_counts[wave := (name, section.headers.get("frequency"), direction)] += 1
        requests.setdefault(name if wave_counts[wave] == 1 else f"{name}.{wave_counts[wave]}", []).append(
            section
        )
    return requests


def _build_sweeps(samples: np.ndarray, options: ReadOptions) -> RawBlock:
    frequency, theta, phi, re_theta, im_theta, re_phi, im_phi = samples.T
    components = {"theta": re_theta + 1j * im_theta, "phi": re_phi + 1j * im_phi}
    # The file does not record the transmitted polarization. The stronger return is usually the co-polar one.
    stronger = max(components, key=lambda name: np.abs(components[name]).mean())
    selected = options.select_parameters(list(components), stronger)
    channels = np.column_stack([components[name] for name in selected])
    note = ",".join(selected) + (", the stronger component" if selected == [stronger] else "")
    block = gather_sweeps(np.column_stack([theta, phi]), frequency, channels)
    return block.with_quantity("field_component", selected).add_notes({"parameter": note})


def _parse_sections(lines: Iterable[str]) -> Iterator[_Section]:
    section = None
    for number, raw_line in enumerate(lines, 1):
        line = raw_line.partition("**")[0].strip()
        if not line or line.startswith("##"):
            continue
        if section is None or (line.startswith("#") and section.rows):
            if section is not None:
                yield section
            section = _Section(number)
        if re.match(r'#\s*"', line):
            section.columns = section.columns or re.findall(r'"([^"]*)"', line.lower())
        elif line.startswith("#"):
            key, _, value = line[1:].partition(":")
            section.headers[key.strip().lower()] = value.strip()
        else:
            section.rows.append(_parse_numbers(line, len(section.columns), f"line {number}"))
    if section is not None:
        yield section


def _parse_numbers(line: str, count: int, location: str) -> list[float]:
    try:
        values = [float(word) for word in re.findall(r"[^\s,()]+", line)]
    except ValueError:
        values = []
    if not values or len(values) != count or not np.isfinite(values).all():
        raise FileFormatError(
            f"{location} is truncated or corrupt, or this is not a FEKO file. Export it again."
        )
    return values


def _extract_backscatter(section: _Section) -> list[float]:
    """Return the frequency and the `_COLUMNS` of the row in the incident direction."""
    location = f"the block at line {section.line}"
    result = section.headers.get("result type", "").lower()
    if result in ("gain", "directivity") or any(
        re.match("directivity|.*gain", name) for name in section.columns
    ):
        raise FileFormatError(
            "this is an antenna pattern, not an echo. Export the far field of a plane-wave source."
        )
    (frequency,) = _parse_numbers(section.headers.get("frequency", ""), 1, location)
    if not section.rows:
        raise FileFormatError(f"{location} is truncated. Export it again.")
    if not set(_COLUMNS) <= set(section.columns):
        raise FileFormatError(
            f"{location} has no complex field in theta and phi. Export in spherical coordinates."
        )
    rows = np.array(section.rows)[:, [section.columns.index(name) for name in _COLUMNS]]
    if incident := section.headers.get("incident wave direction"):
        offset = (rows[:, :2] - _parse_numbers(incident, 2, location) + 180) % 360 - 180
        rows = rows[np.abs(offset).max(1) < _ANGLE_TOLERANCE][:1]
    if len(rows) != 1:
        raise FileFormatError(
            f"{location} has no monostatic return. "
            'In the far-field request, choose "Calculate fields in plane wave incident direction".'
        )
    return [frequency, *rows[0]]
