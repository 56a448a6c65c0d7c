"""Interpret the names of columns and variables: their role, unit, complex part and polarization."""

import functools
import re
from typing import Any

import numpy as np

from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.exceptions import AmbiguousInputError, Option
from radarshot.io.options import HERTZ_PER_UNIT, ReadOptions
from radarshot.io.raw_block import RawBlock

# The roles of fields with one value per sample.
AXIS_ROLES = ("frequency", "range", "time", "bin")
# The roles of fields with one value per echo.
ECHO_ROLES = ("labels", "groups", "azimuth", "elevation", "theta", "polarization")
# Common words for a recording session or another group of echoes.
SESSION_PATTERN = r"(day|date|session|sitting|specimen|recording|site|subject|run|trial|batch)s?"

_METERS_PER_UNIT = {
    **dict.fromkeys(("m", "metres", "meters"), 1.0),
    **dict.fromkeys(("ft", "feet"), 0.3048),
    **{"mm": 1e-3, "cm": 1e-2, "km": 1e3, "inches": 0.0254, "yd": 0.9144, "mi": 1609.344, "nmi": 1852.0},
}
_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9, "ps": 1e-12}
_UNITS = {*HERTZ_PER_UNIT, *_METERS_PER_UNIT, *_SECONDS_PER_UNIT, "deg", "degrees", "rad", "db"}
# The pattern that a name matches, in snake case and without its unit, for each role.
_ROLE_PATTERNS = {
    "labels": r"(\w+_)?labels?(_\w+)?|(class|target)(es|s|_?(id|name|type))?|category|type|name"
    r"|y(_?(train|test|val))?|(train|test|val)_?y|标签|类别|目标",
    "groups": r"((train|test|val)_)?groups?(_?(ids?|train|test|val))?",
    "azimuth": r"(az|azi|azim|azimuth|aspect|phi)s?(_?angles?)?|angles?|i_?wave_?phi|方位角?",
    "elevation": r"(el|elev|elevation|depression)s?(_?angles?)?|俯仰角?",
    "theta": r"(i_?wave_?)?theta",
    "polarization": r"pol|polari[sz]ations?|极化",
    "frequency": r"(f|freqs?|frequency|frequencies)(_?(axis|vec|vector|list))?|频率",
    "range": r"(r|ranges?|dist|distance)(_?(axis|vec|vector))?|距离",
    "bin": r"(range_?)?(bin|cell)s?(_?(index|idx|no))?|sample_?(index|idx|no)",
    "time": r"(t|times?|delay)(_?(axis|vec|vector))?|时间",
    "cell_size": r"(cell|bin)_?size|range_?step|dr",
    "index": r"|unnamed_0|index|idx|id|no|row|sample|frame(_?(id|no|index))|序号",
    "log": rf"{SESSION_PATTERN}(_?(id|no))?|time_?stamps?|date_?time|ticks?|temp|temperatures?|humidity"
    r"|(file|path)(_?(name|path))?s?|sources?|comments?|notes?|remarks?|split|operator",
}
_COMPLEX_PARTS = {
    "real": {"re", "real", "i", "inphase"},
    "imaginary": {"im", "imag", "imaginary", "q", "quadrature"},
    "phase": {"phase", "pha", "ang", "angle", "arg", "deg", "degrees", "rad"},
    "magnitude": {"mag", "magnitude", "abs", "amp", "amplitude", "db", "dbsm", "logmag"},
}
# The longest sample interval of an impulse response, in seconds. Beat signals and logs have longer ones.
_MAX_IMPULSE_STEP = 2e-9
_DECIBELS = re.compile(r"(?<![A-Za-z])(?i:db(sm|m)?)(?![A-Za-z])|[a-z]dB")
_POLARIZATION = re.compile(
    r"(?<![A-Za-z])(?:Co|Cross|[ESes])?([HV]{2}|[hv]{2}|[LR]{2}(?=[-_ ]?pol))(?:[-_ ]?pol)?(?![A-Za-z])"
)


def split_words(name: str) -> list[str]:
    """Split a name into lower-case words: `freqGHz`, `Freq (GHz)` and `freq_ghz` all give freq and ghz."""
    spaced = re.sub(r"([kMG]?Hz|dB(sm|m)?)(?![a-z])", lambda unit: f" {unit[0].lower()} ", name)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", spaced).lower())


@functools.lru_cache(maxsize=1024)
def _split_unit(name: str) -> tuple[str, str | None]:
    """Return the name in snake case without its unit, and the unit."""
    words = split_words(re.sub(r"[(\[]in[)\]]", " inches", name))  # Without brackets, "in" is not a unit.
    unit = words.pop() if len(words) > 1 and words[-1] in _UNITS else None
    return "_".join(words), unit


@functools.lru_cache(maxsize=1024)
def get_role(name: str) -> str | None:
    """Return the role of a column or variable with this name, or None if it may hold echoes."""
    stem = _split_unit(name)[0]
    return next((role for role, pattern in _ROLE_PATTERNS.items() if re.fullmatch(pattern, stem)), None)


def is_unit(text: str) -> bool:
    """Return whether the text is only a unit that affects the reading, such as `cm`, `[dB]` or `(GHz)`."""
    return text.strip(" ()[]").lower() in {*_UNITS, "dbm", "dbsm", "°", "in"}


def strip_unit(name: str) -> str:
    """Remove a unit in parentheses: `T72 (dB)` gives `T72`."""
    stem, _, unit = name.rpartition(" (")
    return stem if stem and is_unit(unit) else name


def is_antenna_name(name: str) -> bool:
    """Return whether a field may identify antennas. This is no role, as `rx` may also name the echoes."""
    pattern = r"(ant|antenna|rx|tx|ch|channel|receiver)(_?(id|no|index|idx))?"
    return bool(re.fullmatch(pattern, _split_unit(name)[0]))


def is_weak_label_name(name: str) -> bool:
    """Return whether a name is used for labels, but as often for something else."""
    return _split_unit(name)[0] in ("name", "type", "category")


@functools.lru_cache(maxsize=1024)
def is_decibel_name(name: str) -> bool:
    """Return whether a name contains dB, dBm or dBsm."""
    return bool(_DECIBELS.search(name))


def is_profile_name(name: str) -> bool:
    """Return whether a name contains `hrrp`, `profile` or `RP`."""
    return bool(re.search(r"hrrp|profile|(\b|_)rp(\b|_)", name, re.IGNORECASE))


@functools.lru_cache(maxsize=1024)
def split_complex_part(name: str) -> tuple[str | None, str]:
    """Return the complex part that a name denotes, and the quantity: `S21(REAL)` gives real and s21."""
    words = split_words(name)
    part = next((part for part, spellings in _COMPLEX_PARTS.items() if spellings & set(words)), None)
    part_words = {"part"}.union(*_COMPLEX_PARTS.values())
    return part, "_".join(word for word in words if word not in part_words)


def split_polarization(name: str) -> tuple[str | None, str]:
    """Return the polarization in a name such as `T72_HH` or `CoVV`, and the name without it."""
    if not (match := _POLARIZATION.search(name)):
        return None, name
    before, after = name[: match.start()], name[match.end() :]
    if before[-1:] in ("_", "-", " ", "."):
        return match[1].upper(), before[:-1] + after
    return match[1].upper(), before + after.lstrip("_- ")


def convert_angle(name: str, values: Any) -> dict[str, Any]:
    """Return {"azimuth": degrees} or {"elevation": degrees}. Theta is measured from the zenith."""
    degrees = np.degrees(values) if _split_unit(name)[1] == "rad" else values
    if get_role(name) == "theta":
        return {"elevation": 90.0 - degrees}
    return {"azimuth" if get_role(name) == "azimuth" else "elevation": degrees}


def convert_to_meters(name: str, length: float) -> float:
    """Convert a length from the unit in `name`, which is meters by default."""
    return float(length) * _METERS_PER_UNIT.get(_split_unit(name)[1] or "m", 1.0)


def convert_to_hertz(name: str, values: np.ndarray, options: ReadOptions) -> np.ndarray:
    """Convert frequencies from the unit in `frequency_unit` or `name`. Without one, they must be in Hz."""
    unit = _split_unit(name)[1]
    if options.frequency_unit or unit not in HERTZ_PER_UNIT:
        unit = options.use("frequency_unit")
    if unit is None and values.max() < 1e6:
        raise AmbiguousInputError(
            t"the frequencies in {name!r} end at {values.max():g}, which is too low to be in Hz. "
            t"Set their unit, as in {Option('frequency_unit', 'GHz')}."
        )
    return values.astype(float) * HERTZ_PER_UNIT[unit or "hz"]


def find_impulse_step(name: str, times: np.ndarray) -> float | None:
    """Return the sample interval in seconds if `times` can only be the axis of an impulse response."""
    step = (find_uniform_step(times) or 0) * _SECONDS_PER_UNIT.get(_split_unit(name)[1] or "s", 1.0)
    return step if 0 < step <= _MAX_IMPULSE_STEP else None


def apply_frequencies(block: RawBlock, name: str, axis: np.ndarray, options: ReadOptions) -> RawBlock | None:
    """Return the block as sweeps at these frequencies, or None if the options set another domain."""
    if not options.allows_sweeps:
        options.use("frequency_unit")
        return None
    # A sweep without phase is rejected later, so its unit is not needed.
    lacks_phase = block.values.dtype.kind in "iuf" and not block.is_complex
    return block.replace(frequency=axis if lacks_phase else convert_to_hertz(name, axis, options))


def apply_axis(block: RawBlock, name: str, axis: np.ndarray, options: ReadOptions) -> RawBlock | None:
    """Return the block with an axis of frequencies, ranges or times, or None if the axis does not apply."""
    if (role := get_role(name)) == "frequency":
        return apply_frequencies(block, name, axis, options)
    if role == "range" and (step := find_uniform_step(axis)):
        start = convert_to_meters(name, axis[0]) if step > 0 else None
        return block.replace(cell_size=abs(convert_to_meters(name, step)), range_start=start)
    if role == "time" and (step := find_impulse_step(name, axis)):
        return block.replace(cell_size=SPEED_OF_LIGHT * step / 2, domain="time")
    return None


def find_uniform_step(values: np.ndarray) -> float | None:
    """Return the step of evenly spaced real numbers, which are an axis and not an echo, or else None."""
    if len(values) < 3 or values.dtype.kind not in "iuf":
        return None
    step = (float(values[-1]) - float(values[0])) / (len(values) - 1)
    tolerance = abs(step) / 10  # for an axis that was printed with few digits
    if not abs(float(values[1]) - float(values[0]) - step) < tolerance:
        return None
    return step if (np.abs(np.diff(values.astype(float)) - step) < tolerance).all() else None
