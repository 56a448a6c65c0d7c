"""The options of `load`: one definition for Python, the command line and the page.

`--help` lists them, so this module does not import NumPy.
"""

# ruff: noqa: RUF009 (_define_option returns a dataclass field)

import math
import re
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields
from functools import cached_property
from typing import Any

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, InvalidParameterError, Option
from radarshot.persistence.atomic import PathLike

HERTZ_PER_UNIT = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}

# The options that describe a sensor's values and not one file's layout. `Echoes.reading` records them.
_VALUE_OPTIONS = (
    *("scale", "domain", "gain", "axes", "slow_time", "cell_size"),
    *("band", "frequency_unit", "parameter", "polarization"),
)
# The options that configure each value of `cut`. They are the parameters of its segmenter.
_CUT_OPTIONS = {
    "events": ("threshold_db", "max_gap", "max_duration"),
    "windows": ("window", "hop"),
    "none": (),
}
SLOW_TIME_OPTIONS = (
    "slow_time",
    "frame_rate",
    "cut",
    "clips",
    *_CUT_OPTIONS["events"],
    *_CUT_OPTIONS["windows"],
)


def _define_option(metavar: str | tuple[str, ...], text: str, kind: Any = str, scope: str = "") -> Any:
    """Define a field that the commands accept.

    Args:
        metavar: A placeholder for the value, or the valid choices.
        text: The help text.
        kind: The type of the value on the command line.
        scope: The files that the option applies to, if not all. It is an error if no file uses the option.
    """
    return field(default=None, metadata={"metavar": metavar, "help": text, "kind": kind, "scope": scope})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `load`. Where one is None, the reader infers it or raises `AmbiguousInputError`."""

    domain: str | None = _define_option(
        ("range", "frequency", "time", "fmcw", "doppler"),
        "Range profiles, sweeps, impulse responses, raw FMCW samples or spectrograms.",
    )
    scale: str | None = _define_option(
        ("linear", "db", "power", "subtracted", "int16"), "How the stored numbers encode amplitude."
    )
    gain: str | None = _define_option(("ignore", "keep"), "Whether an echo's absolute level is a feature.")
    axes: str | None = _define_option(
        "NAMES", "The axes of an array, such as frames,chirps,antennas,samples.", scope="arrays and tables"
    )
    slow_time: str | None = _define_option(
        ("keep", "average"), "Keep chirps and frames as a time axis, or average each frame's chirps."
    )
    frame_rate: float | None = _define_option(
        "HZ", "The frames or rows per second of a recording.", float, "recordings whose slow time is kept"
    )
    cell_size: float | None = _define_option(
        "METERS", "The range that one cell spans.", float, "echoes other than sweeps"
    )
    band: tuple[float, float] | None = _define_option(
        "FIRST LAST",
        "The first and last frequency in Hz, if the file has no frequencies.",
        tuple[float, float],
        "sweeps saved without their frequencies",
    )
    frequency_unit: str | None = _define_option(
        tuple(HERTZ_PER_UNIT), "The unit of the frequencies.", scope="frequencies without a defined unit"
    )
    parameter: str | None = _define_option(
        "NAMES",
        "The quantity to read from an instrument's file: S21, theta, Ez... Several become channels.",
        scope="instrument and solver files with several quantities",
    )
    polarization: str | None = _define_option(
        "NAMES",
        "The polarizations to read, such as HH or HH,VV; or mixed.",
        scope="echoes of known polarization",
    )

    key: str | None = _define_option(
        "NAME",
        "The variable or sheet of echoes. With *, each match is one target.",
        scope="files of named arrays, sheets or requests",
    )
    label_key: str | None = _define_option("NAME", "The variable of labels, or none.", scope="named arrays")
    label_column: str | int | None = _define_option(
        "COLUMN",
        "A name, first, last, an index from 0, one-hot columns such as -3:, or none.",
        scope="tables and matrices",
    )
    label_file: PathLike | None = _define_option("FILE", "A file with one label per echo or per file.")
    group_key: str | int | None = _define_option(
        "NAME",
        "The variable or column of each echo's day or specimen, or none.",
        scope="named arrays and tables",
    )
    cell_columns: str | None = _define_option(
        "FROM:TO", "The columns that are samples, such as 2: or 1:-1.", scope="tables and matrices"
    )
    echoes_in: str | None = _define_option(
        ("rows", "columns"), "The orientation of a matrix.", scope="tables and matrices"
    )
    pattern: str | None = _define_option(
        "PATTERN", "The fields of a path, such as '{group}/{label}_az{azimuth}_*'.", scope="file names"
    )
    decimal: str | None = _define_option(("point", "comma"), "The decimal mark of a table.", scope="tables")
    encoding: str | None = _define_option(
        "NAME", "The encoding of a text file, such as gbk.", scope="text files"
    )
    skip_bad: bool | None = _define_option("", "Skip a directory's invalid files, and list them.", bool)

    cut: str | None = _define_option(
        tuple(_CUT_OPTIONS),
        "Cut recordings into clips: at detected motion, into fixed windows, or not at all.",
    )
    clips: str | None = _define_option(
        "SLICE", "Keep only some clips of each recording: :5 is the first five, 5: the rest.", scope="clips"
    )
    window: float | None = _define_option("SECONDS", "The length of each window.", float)
    hop: float | None = _define_option("SECONDS", "The time between windows. Default: their length.", float)
    threshold_db: float | None = _define_option("DB", "The motion above noise that is an event: 8.", float)
    max_gap: float | None = _define_option("SECONDS", "The stillness that ends an event: 0.4.", float)
    max_duration: float | None = _define_option("SECONDS", "The longest event: 10.", float)

    background: PathLike | None = _define_option("FILE", "Echoes of the empty scene, to subtract.")
    sphere: PathLike | None = _define_option("FILE", "A sweep of a metal calibration sphere.")
    sphere_radius: float | None = _define_option("METERS", "The radius of that sphere.", float)
    range_gate: tuple[float, float] | None = _define_option(
        "NEAR FAR", "Keep only the returns between two ranges, in meters.", tuple[float, float]
    )

    # The `recipe` of earlier echoes. It supplies what neither the other options nor the file state.
    like: dict[str, Any] = field(default_factory=dict)
    # Receives the error for each invalid line of standard input.
    on_error: Callable[[InvalidInputError], None] | None = None
    # The options that a reader has consumed.
    consumed: set[str] = field(default_factory=set, init=False, compare=False)

    def __post_init__(self) -> None:
        for option in list_option_fields():
            if (value := getattr(self, option.name)) is not None:
                object.__setattr__(self, option.name, _normalize_value(option, value))
        self._validate_cut()
        if (self.sphere is None) != (self.sphere_radius is None):
            raise InvalidParameterError(
                t"Calibration needs both {Option('sphere')} and {Option('sphere_radius')}."
            )
        for exclusive in (("axes", "echoes_in"), ("label_key", "label_column", "label_file")):
            given = [Option(name) for name in exclusive if getattr(self, name) not in (None, "none")]
            if len(given) > 1:
                raise InvalidParameterError(t"Set {given[0]} or {given[1]}, not both.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InvalidParameterError(
                t"{Option('encoding', self.encoding)} is not a known encoding, such as utf-16, gbk or cp1252."
            ) from None

    def _validate_cut(self) -> None:
        """Check the options of cutting, and set those that they imply."""
        if self.window is not None and self.cut is None:
            object.__setattr__(self, "cut", "windows")
        if self.cut and self.slow_time == "average":
            raise InvalidParameterError(t"Set {Option('cut')} or {Option('slow_time', 'average')}, not both.")
        if self.cut:
            object.__setattr__(self, "slow_time", "keep")
        for mode, names in _CUT_OPTIONS.items():
            for name in names:
                if getattr(self, name) is not None and self.cut_settings.get("cut") != mode:
                    raise InvalidParameterError(t"{Option(name)} needs {Option('cut', mode)}.")
        if self.cut == "windows" and self.get("window") is None:
            raise InvalidParameterError(t"{Option('cut', 'windows')} needs {Option('window')} in seconds.")
        if self.clips is not None and not re.fullmatch(r"[0-9]*:[0-9]*", str(self.clips)):
            raise InvalidParameterError(
                t"{Option('clips')} must be a slice from 0, such as :5, 5: or 2:4, not {self.clips!r}."
            )
        if self.frame_rate is not None and not 0 < self.frame_rate < math.inf:
            raise InvalidParameterError(t"{Option('frame_rate')} must be positive, not {self.frame_rate}.")

    @classmethod
    def from_keywords(cls, options: dict[str, Any]) -> ReadOptions:
        """Validate the keyword arguments of `load`."""
        names = [option.name for option in list_option_fields()]
        if unknown := options.keys() - {*names, "like", "on_error"}:
            raise InvalidParameterError(f"Unknown option {min(unknown)}. The options are {', '.join(names)}.")
        return cls(**{name: value for name, value in options.items() if value is not None})

    def get(self, name: str) -> Any:
        """Return the value of an option: as given, or else from `like`."""
        value = getattr(self, name)
        return self.like.get(name) if value is None else value

    def use(self, name: str) -> Any:
        """Return `get(name)`, and record that a reader consumed the option."""
        self.consumed.add(name)
        return self.get(name)

    def check_all_consumed(self, source: PathLike) -> None:
        """Raise if an option was given that applies to none of the files that were read."""
        for option in list_option_fields():
            # "No labels" and "one echo per row" are true of any result.
            is_given = getattr(self, option.name) not in (None, "none", "rows")
            if is_given and option.name not in self.consumed and (scope := option.metadata["scope"]):
                raise InvalidParameterError(
                    t"{source}: {Option(option.name)} applies to {scope}, so it has no effect. Remove it."
                )

    def select_parameters(self, available: list[str], default: str) -> list[str]:
        """Return the quantities in an instrument's file that `parameter` selects, or else `default`."""
        names = {name.lower(): name for name in available}
        requested = [name.strip() for name in (self.use("parameter") or default).split(",")]
        if self.parameter is None and not names.keys() & {name.lower() for name in requested}:
            requested = default.split(",")  # The `like` echoes may come from another type of instrument.
        for name in requested:
            if name.lower() not in names:
                problem = f"the file has no measured {name}, only {', '.join(available) or 'zeros'}."
                if not available:
                    raise InvalidInputError(f"{problem} Measure it again.")
                raise AmbiguousInputError(t"{problem} Set {Option('parameter', default)}.")
        return [names[name.lower()] for name in requested]

    @cached_property
    def value_options(self) -> dict[str, Any]:
        """The given options that describe a sensor's values, as JSON."""
        given = {name: getattr(self, name) for name in _VALUE_OPTIONS if getattr(self, name) is not None}
        return given | ({"band": list(self.band)} if self.band else {})

    @cached_property
    def cut_settings(self) -> dict[str, Any]:
        """`cut` and the options of its segmenter, given or from `like`. Empty if recordings stay as read."""
        mode = self.get("cut") or ("none" if self.like or self.clips else None)
        if mode is None or not self.keeps_slow_time:
            return {}
        return {"cut": mode} | {
            name: self.get(name) for name in _CUT_OPTIONS[mode] if self.get(name) is not None
        }

    @property
    def clip_range(self) -> tuple[int, float]:
        """The start and stop of the slice `clips`."""
        start, stop = (self.clips or ":").split(":")
        return int(start or 0), int(stop) if stop else math.inf

    @property
    def expected_shape(self) -> tuple[int, int]:
        """The channel count and sample count of the `like` echoes, or (0, 0)."""
        return tuple(self.like.get("shape", (0, 0)))

    @property
    def allows_sweeps(self) -> bool:
        """Whether values beside a frequency axis are read as sweeps."""
        return self.get("domain") in (None, "frequency")

    @property
    def keeps_slow_time(self) -> bool:
        """Whether frames and chirps become a time axis."""
        return self.get("slow_time") == "keep"


def list_option_fields() -> list[Field]:
    """Return the fields of `ReadOptions` that the commands accept."""
    return [option for option in fields(ReadOptions) if option.metadata]


def _normalize_value(option: Field, value: Any) -> Any:
    """Convert a choice to lower case, a list of names to one string, and a pair to floats."""
    metavar = option.metadata["metavar"]
    if isinstance(metavar, tuple):
        if str(value).lower() not in metavar:
            raise InvalidParameterError(
                t"{Option(option.name)} must be one of {', '.join(metavar)}, not {value!r}."
            )
        return value.lower()
    if metavar == "NAMES":
        return ",".join(value) if isinstance(value, list | tuple) else str(value)
    if option.metadata["kind"] == tuple[float, float]:
        try:
            first, second = map(float, value.split() if isinstance(value, str) else value)
        except TypeError, ValueError:
            raise InvalidParameterError(
                t"{Option(option.name)} must be two numbers, not {value!r}."
            ) from None
        return first, second
    return value
