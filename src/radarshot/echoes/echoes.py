"""`Echoes`: radar echoes with their input specification, labels, angles and sources."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes.axis import Axis
from radarshot.echoes.calibration import Calibration
from radarshot.echoes.spec import InputSpec, SlowTime, list_polarizations
from radarshot.echoes.validation import (
    check_values,
    validate_column,
    validate_names,
    validate_pulse_counts,
    validate_slow_time,
    validate_values,
)
from radarshot.exceptions import InputMismatchError, InvalidParameterError, Option

GAINS = ("ignore", "keep")

# The optional per-echo metadata, each with its value for "unknown".
PER_ECHO = {
    "labels": None,
    "groups": "",
    "polarization": "",
    "azimuth": np.nan,
    "elevation": np.nan,
    "sources": "",
}
_ROW_ATTRIBUTES = ("values", *PER_ECHO, "pulse_counts", "_calibration_indices")
_SET_ARGUMENTS = (
    "gain",
    "frequency",
    "cell_size",
    "range_start",
    "channel_names",
    "sensor",
    "notes",
    "reading",
)


class Echoes:
    """Radar echoes, one per row, with their metadata. Each argument becomes an attribute.

    Index it by row, as in `echoes[:5]` or `echoes[echoes.labels == "van"]`.

    Args:
        values: (echoes, samples); (echoes, channels, samples) for several antennas or polarizations; or
            (echoes, channels, slow time, samples) for clips of moving targets. Complex values and raw FMCW
            samples are coherent along slow time; magnitudes are a sequence of profiles.
        labels: The target of each echo, as text or numbers.
        domain: "range" for range profiles, as linear magnitudes or complex I/Q; "frequency" for complex
            sweeps; "time" for signed impulse responses; "fmcw" for raw beat samples, real or I/Q; "doppler"
            for spectrograms, as linear magnitudes. The default is "frequency" if `frequency` is given,
            and otherwise "range".
        gain: "keep" if the absolute level is a feature of the target, as at a fixed geometry, or "ignore".
            The default is "keep" for "time" and "fmcw". Ratios between channels count in both modes.
        groups: The recording, day or specimen of each echo, as text or numbers.
        frequency: The frequency of each sample in Hz, ascending.
        cell_size: The range in meters that one sample spans or, for "fmcw", one bin of the range FFT.
        range_start: The range of the first sample in meters.
        channel_names: The name of each channel, such as "rx1", "HH", "S21" or "Ez". Named channels are
            matched by name, and others by position.
        sensor: Settings that change the echoes, by name. Sets that record different values do not combine.
            "receiver_gain" and "transmit_power" count only if the gain is kept.
        polarization: "HH", "VV" and so on, for all echoes or for each. "HH+VV" names two channels.
        azimuth, elevation: Degrees, for all echoes or for each.
        pulses_per_frame: For clips, the length of one coherent burst, if there are gaps between bursts.
        pulse_interval, frame_interval: For clips, the seconds between pulses and between bursts.
        carrier_frequency: For clips, the carrier in Hz.
        pulse_counts: For zero-padded clips of different lengths, the length of each.
        sources: The origin of each echo, for messages and results.
        notes: Text about the whole set, such as the solver that made it.
        reading: The options of `load` that described the values, such as their scale in the file.
        calibration: The background, range gate and sphere calibration that were applied to the values, for
            all echoes or for each.

    Raises:
        ValueError: An echo contains NaN or infinity or is all zeros, or the metadata does not fit the values.

    Example:
        >>> echoes = Echoes(np.ones((4, 128)), ["van", "van", "bus", "bus"], cell_size=0.15)
        >>> echoes[echoes.labels == "van"]
        <Echoes: 2 range profiles of 128 samples, 1 targets>
    """

    def __init__(
        self,
        values: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        domain: str | None = None,
        gain: str | None = None,
        groups: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
        cell_size: float | None = None,
        range_start: float | None = None,
        channel_names: Sequence[str] | None = None,
        sensor: Mapping[str, Any] | None = None,
        polarization: ArrayLike | None = None,
        azimuth: ArrayLike | None = None,
        elevation: ArrayLike | None = None,
        pulses_per_frame: int | None = None,
        pulse_interval: float | None = None,
        frame_interval: float | None = None,
        carrier_frequency: float | None = None,
        pulse_counts: ArrayLike | None = None,
        sources: ArrayLike | None = None,
        notes: Mapping[str, str] | None = None,
        reading: Mapping[str, Any] | None = None,
        calibration: Calibration | Sequence[Calibration] | None = None,
    ) -> None:
        self.values = validate_values(values)
        count = len(self.values)
        self.axis = Axis(
            str(domain) if domain is not None else "range" if frequency is None else "frequency",
            self.values.shape[-1],
            None if frequency is None else np.asarray(frequency, dtype=float).reshape(-1),
            None if cell_size is None else float(cell_size),
            None if range_start is None else float(range_start),
        )
        self.gain = str(gain) if gain is not None else "keep" if self.axis.properties.is_signed else "ignore"
        if self.gain not in GAINS:
            raise InvalidParameterError(t'{Option("gain")} must be "ignore" or "keep", not {gain!r}.')
        self.labels = validate_names("label", labels, count)
        is_one_group = groups is not None and np.ndim(groups) == 0
        self.groups = validate_names("group", np.full(count, groups) if is_one_group else groups, count)
        self.polarization = validate_column("polarization", polarization, count, str)
        self.azimuth = validate_column("azimuth", azimuth, count, float)
        self.elevation = validate_column("elevation", elevation, count, float)
        self.sources = validate_column("sources", sources, count, object)
        self.channel_names = self._validate_channel_names(channel_names)
        self.sensor = {str(key): _format_setting(value) for key, value in (sensor or {}).items()}
        timing = validate_slow_time(pulses_per_frame, pulse_interval, frame_interval, carrier_frequency)
        self.pulses_per_frame, self.pulse_interval, self.frame_interval, self.carrier_frequency = timing
        self.pulse_counts = validate_pulse_counts(pulse_counts, self.values, self.pulses_per_frame)
        self.notes = {str(name): str(note) for name, note in (notes or {}).items()}
        self.reading = dict(reading or {})
        self._calibrations, self._calibration_indices = _index_calibrations(calibration, count)
        check_values(self.values, self.axis, self.source)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Echoes:
        """Select rows by index, slice, list or mask. The result is always `Echoes`."""
        if isinstance(rows, tuple):
            # scikit-learn's splitters index as [rows, ...].
            if rows[1:] != (...,):
                raise InvalidParameterError(
                    "Echoes are indexed by row only. Index .values to select samples."
                )
            rows = rows[0]
        if isinstance(rows, int | np.integer):
            rows = [rows]
        selection = copy.copy(self)
        for name in _ROW_ATTRIBUTES:
            if (column := getattr(self, name)) is not None:
                setattr(selection, name, column[rows])
        return selection

    def __repr__(self) -> str:
        channels = f"{self.channels} channels × " if self.channels > 1 else ""
        pulses = f"{self.shape[2]} pulses × " if self.is_clip else ""
        targets = "unlabeled" if self.labels is None else f"{len(np.unique(self.labels))} targets"
        size = f"{channels}{pulses}{self.axis.samples} samples"
        return f"<Echoes: {len(self)} {self.axis.kind} of {size}, {targets}>"

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `values`."""
        return self.values.shape

    @property
    def is_clip(self) -> bool:
        """Whether `values` has a slow-time axis."""
        return self.values.ndim == 4

    @property
    def by_channel(self) -> np.ndarray:
        """The values as (echoes, channels, samples), even with one channel. Clips keep their four axes."""
        return self.values if self.values.ndim > 2 else self.values[:, None]

    @property
    def channels(self) -> int:
        """The number of channels; 1 if `values` has two axes."""
        return self.values.shape[1] if self.values.ndim > 2 else 1

    @property
    def domain(self) -> str:
        return self.axis.domain

    @property
    def frequency(self) -> np.ndarray | None:
        return self.axis.frequency

    @property
    def cell_size(self) -> float | None:
        return self.axis.cell_size

    @property
    def range_start(self) -> float | None:
        return self.axis.start

    @property
    def calibration(self) -> Calibration | None:
        """The calibration of the first echo. `spec.calibrations` lists all."""
        if self._calibration_indices is None:
            return self._calibrations[0] if self._calibrations else None
        return self._calibrations[self._calibration_indices[0]] if len(self) else None

    @property
    def treatment(self) -> str:
        """The calibration steps as text, or "raw"."""
        return self._calibrations[0].treatment if self._calibrations else "raw"

    @property
    def spec(self) -> InputSpec:
        """The input specification, which other echoes must match to be compared with these."""
        timing = self.pulses_per_frame, self.pulse_interval, self.frame_interval, self.carrier_frequency
        return InputSpec(
            self.axis,
            self.channels,
            self.channel_names or self._derive_channel_names(),
            list_polarizations(self.polarization),
            self.gain,
            self.sensor,
            self._list_calibrations(),
            self.is_clip,
            SlowTime(*timing),
        )

    def replace(self, **changes: Any) -> Echoes:
        """Return a validated copy with some arguments changed.

        Setting or removing `frequency` changes the domain. Metadata that no longer fits new `values`, such
        as the names of another number of channels, is dropped.
        """
        names = ("values", *PER_ECHO, *_SET_ARGUMENTS, *SlowTime._fields, "pulse_counts")
        arguments = {name: getattr(self, name) for name in names}
        arguments["calibration"] = (
            self.calibration if self._calibration_indices is None else self._expand_calibrations()
        )
        if "values" in changes:
            changes["values"] = validate_values(changes["values"])
            shape = changes["values"].shape
            if (shape[1] if len(shape) > 2 else 1) != self.channels:
                arguments["channel_names"] = None
            if shape[2:-1] != self.shape[2:-1]:
                arguments["pulse_counts"] = None
        arguments |= changes
        if (arguments["frequency"] is None) == (self.frequency is None):
            arguments.setdefault("domain", self.domain)
        return Echoes(**arguments)

    def with_values(
        self, values: Any, axis: Axis | None = None, calibration: Calibration | None = None
    ) -> Echoes:
        # Unlike `replace`, this does not validate: the values may be traced, or all zeros after subtraction.
        result = copy.copy(self)
        result.values, result.axis = values, self.axis if axis is None else axis
        if calibration is not None:
            result._calibrations, result._calibration_indices = (calibration,), None
        return result

    def source(self, row: int) -> str:
        """Return the name of one echo in messages and results."""
        return f"row {row}" if self.sources is None else str(self.sources[row])

    def align_to(self, expected: InputSpec, ignore: Collection[str] = (), **options: Any) -> Echoes:
        """Return these echoes with their channels in the expected order.

        Args:
            expected: The `spec` of the echoes that these are to be compared or joined with.
            ignore: Names of differences to allow, such as "polarization".

        Raises:
            ValueError: The specifications differ in anything else. The message names the difference.
        """
        actual = self.spec
        expected.check(actual, ignore, **options)
        if not (expected.channel_names and actual.channel_names):
            return self
        order = expected.find_channel_order(actual)
        if order is None or order == sorted(order):
            return self
        result = self.with_values(self.values[:, order])
        result.channel_names = expected.channel_names
        result._calibrations = tuple(one.reorder_channels(order) for one in self._calibrations)
        if names := self._derive_channel_names():
            result.polarization = np.full(len(self), "+".join(names[index] for index in order))
        return result

    @staticmethod
    def concatenate(parts: Sequence[Echoes], *, mix_polarizations: bool = False) -> Echoes:
        """Join sets that have one input specification.

        Channels are put in the order of the first set that names them, and shorter clips are zero-padded.
        Each set may have its own background and sphere measurement.

        Args:
            mix_polarizations: Allow sets of different polarizations.

        Raises:
            ValueError: The specifications differ, or only some of the sets have labels.
        """
        first, spec, aligned = parts[0], parts[0].spec, [parts[0]]
        is_mixed = mix_polarizations or any(part.reading.get("polarization") == "mixed" for part in parts)
        for index, part in enumerate(parts[1:], 2):
            names = _name_part(first, 1), _name_part(part, index)
            actual = part.spec
            allows_polarization = is_mixed or set(spec.polarizations) <= set(actual.polarizations)
            aligned.append(part.align_to(spec, ["polarization"] * allows_polarization, names=names))
            if (part.labels is None) != (first.labels is None):
                raise InputMismatchError(f"Only one of {names[0]} and {names[1]} has a label.")
            spec = spec.merge(actual)
        joined = _join_values(aligned) | spec.slow_time._asdict()
        for name, blank in PER_ECHO.items():
            columns = [getattr(part, name) for part in aligned]
            if any(column is not None for column in columns):
                pairs = zip(aligned, columns, strict=True)
                joined[name] = np.concatenate(
                    [np.full(len(part), blank) if column is None else column for part, column in pairs]
                )
        if any(part._calibrations != first._calibrations for part in aligned) or len(first._calibrations) > 1:
            joined["calibration"] = [one for part in aligned for one in part._expand_calibrations()] or None
        has_one_start = all(
            spec.has_same_start(part.spec) for part in aligned if part.range_start is not None
        )
        return first.replace(
            **joined,
            range_start=spec.axis.start if has_one_start else None,
            channel_names=spec.channel_names or None,
            sensor=spec.sensor,
        )

    def _validate_channel_names(self, names: Sequence[str] | None) -> tuple[str, ...] | None:
        if names is None:
            return None
        result = tuple(map(str, np.atleast_1d(names).tolist()))  # type: ignore[arg-type]
        if not len(result) == len({name.casefold() for name in result}) == self.channels:
            raise InvalidParameterError(
                f"channel_names must be {self.channels} distinct names, not {result}."
            )
        return result

    def _derive_channel_names(self) -> tuple[str, ...]:
        """Return the channel names in a polarization such as "HH+VV", if all echoes share it."""
        if self.channels == 1 or self.polarization is None or len(set(self.polarization.tolist())) != 1:
            return ()
        names = tuple(str(self.polarization[0]).split("+"))
        return names if len(set(names)) == len(names) == self.channels else ()

    def _list_calibrations(self) -> tuple[Calibration, ...]:
        """Return the distinct calibrations that the rows still use."""
        if self._calibration_indices is None:
            return self._calibrations
        return tuple(self._calibrations[index] for index in np.unique(self._calibration_indices))

    def _expand_calibrations(self) -> list[Calibration]:
        """Return the calibration of each echo, or nothing for raw echoes."""
        if self._calibration_indices is None:
            return list(self._calibrations) * len(self)
        return [self._calibrations[index] for index in self._calibration_indices]


def _format_setting(value: Any) -> str:
    """Return text that is equal for equal settings, whether a file stored 30, 30.0 or a float32."""
    return f"{value:.6g}" if isinstance(value, int | float | np.integer | np.floating) else str(value)


def _name_part(part: Echoes, number: int) -> str:
    return part.source(0) if part.sources is not None and len(part) else f"set {number}"


def _index_calibrations(
    calibration: Calibration | Sequence[Calibration] | None, count: int
) -> tuple[tuple[Calibration, ...], np.ndarray | None]:
    """Return the distinct calibrations and, if there are several, the index of each echo's."""
    if calibration is None or isinstance(calibration, Calibration):
        return () if calibration is None else (calibration,), None
    if len(calibration) != count:
        raise InvalidParameterError(f"{count} echoes need 1 or {count} calibrations, not {len(calibration)}.")
    distinct: dict[Calibration, int] = {}
    by_identity = {id(one): one for one in calibration}  # Comparing by value is slow.
    indices = {key: distinct.setdefault(one, len(distinct)) for key, one in by_identity.items()}
    return tuple(distinct), np.array([indices[id(one)] for one in calibration]) if len(distinct) > 1 else None


def _join_values(parts: Sequence[Echoes]) -> dict[str, Any]:
    if not parts[0].is_clip:
        return {
            "values": np.concatenate([part.values.reshape(len(part), *parts[0].shape[1:]) for part in parts])
        }
    length = max(part.shape[2] for part in parts)
    padded = [np.pad(part.values, ((0, 0), (0, 0), (0, length - part.shape[2]), (0, 0))) for part in parts]
    counts = [
        np.full(len(part), part.shape[2]) if part.pulse_counts is None else part.pulse_counts
        for part in parts
    ]
    return {"values": np.concatenate(padded), "pulse_counts": np.concatenate(counts)}
