"""Validation of queries against the enrolled input specification, and conversion onto its axis."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from radarshot.dsp.profiles import compute_cell_size, is_evenly_spaced
from radarshot.dsp.sweeps import echo_span, resample_sweeps
from radarshot.echoes import Axis, Calibration, Echoes, InputSpec
from radarshot.exceptions import InputMismatchError, Message, Option
from radarshot.persistence.schema import file_keys
from radarshot.preparation.range_resampling import locate_targets, resample_profiles

# Differences from the enrolled specification that the validator converts, or rejects with a better hint.
# The gallery checks polarization, since a training episode or a fold may lack one of a mixed set's.
_CONVERTIBLE = ("domain", "axis", "gain mode", "polarization")


@file_keys("spec", "iq", "coherent", "span", "position")
@dataclass(frozen=True)
class InputValidator:
    """The input specification of the enrolled echoes, and the statistics needed to convert queries to it."""

    spec: InputSpec
    iq: bool
    """Whether the values are complex. Range profiles whose phase is uninformative count as real."""
    coherent: bool
    """Whether phase is informative: in raw samples, between channels, or at a fixed geometry."""
    time_span: tuple[float, float] | None
    """For sweeps, the center and duration of the echoes in seconds."""
    target_position: tuple[float, float] | None
    """For profiles of known cell size, the typical cell of the targets and their largest offset from it."""

    @classmethod
    def of(cls, support: Echoes) -> Self:
        has_phase = np.iscomplexobj(support.values)
        has_reference = support.channels > 1 or support.gain == "keep" or support.is_clip
        coherent = support.axis.properties.is_signed or (has_phase and has_reference)
        iq = has_phase and (coherent or support.frequency is not None)
        time_span = position = None
        # Sweeps on an uneven grid have no range profile, though mfcnet accepts them.
        if not support.is_clip and (support.frequency is None or is_evenly_spaced(support.frequency)):
            time_span = None if support.frequency is None else echo_span(support)
            position = (
                None if coherent or compute_cell_size(support.axis) is None else locate_targets(support)
            )
        return cls(support.spec, iq, coherent, time_span, position)

    @property
    def axis(self) -> Axis:
        return self.spec.axis

    @property
    def channels(self) -> int:
        return self.spec.channel_count

    @property
    def gain(self) -> str:
        return self.spec.gain

    @property
    def calibration(self) -> Calibration | None:
        """The calibration that raw queries need. It is undefined if the examples have several."""
        if len(self.spec.calibrations) > 1:
            raise InputMismatchError(
                t"The enrolled echoes have {len(self.spec.calibrations)} different backgrounds or sphere "
                t"measurements, so none can be assumed for raw echoes. Load the queries with their own "
                t"{Option('background')} and any {Option('range_gate')} or {Option('sphere')}."
            )
        return self.spec.calibrations[0] if self.spec.calibrations else None

    @property
    def raw_samples(self) -> int:
        """The length of an echo before the range gate."""
        return self.spec.calibrations[0].samples if self.spec.calibrations else self.axis.samples

    def validate_and_resample(self, queries: Echoes) -> Echoes:
        """Return the queries with the enrolled channel order, calibration and axis.

        Range profiles remain profiles if sweeps were enrolled.

        Raises:
            InputMismatchError: The queries cannot be converted.
        """
        queries = self.check(queries)
        expected, actual = self.axis.frequency, queries.frequency
        if expected is not None and actual is not None and not np.array_equal(expected, actual):
            queries = resample_sweeps(queries, expected, *(self.time_span or ()))
        if self._is_raw(queries) and (calibration := self.calibration):
            queries = queries.with_values(calibration.apply(queries.values), self.axis, calibration)
        if self.target_position and queries.axis != self.axis and compute_cell_size(queries.axis) is not None:
            return resample_profiles(queries, self.axis, *self.target_position)
        return queries

    def check(self, queries: Echoes) -> Echoes:
        """Return the queries in the enrolled channel order, or raise `InputMismatchError` with a hint."""
        is_raw = self._is_raw(queries)
        if queries.is_clip == self.spec.is_clip:
            self._check_domain(queries)
            self._check_channel_count(queries)
        expected = replace(self.spec, axis=self.raw_axis, calibrations=()) if is_raw else self.spec
        # Arrays that have the length of the gate are taken to be calibrated already.
        is_cropped = queries.calibration is None and queries.domain == self.axis.domain and not is_raw
        queries = queries.align_to(expected, (*_CONVERTIBLE, "calibration") if is_cropped else _CONVERTIBLE)
        if self.gain == "keep" and queries.gain != "keep":
            raise InputMismatchError(
                t"The enrolled echoes have {Option('gain', 'keep')}, but these have "
                t"{Option('gain', 'ignore')}. If the receiver gain was the same, load these with the former; "
                t"otherwise enroll with the latter."
            )
        if self.coherent and self.iq != np.iscomplexobj(queries.values):
            actual_type, expected_type = ("real", "complex I/Q") if self.iq else ("complex I/Q", "real")
            raise InputMismatchError(
                f"These echoes are {actual_type}, but the enrolled ones are {expected_type}. "
                f"Pass {expected_type} values, or enroll echoes like these."
            )
        # `resample_sweeps` rejects the frequency grids that it cannot interpolate.
        if self.axis.frequency is not None and queries.frequency is not None and not queries.is_clip:
            return queries
        if is_raw or not self.target_position or compute_cell_size(queries.axis) is None:
            self._check_sampling(queries, expected.axis, is_raw)
        return queries

    @property
    def raw_axis(self) -> Axis:
        """The axis of calibrated echoes before their range gate."""
        axis, kept = self.axis, self.spec.calibrations[0].kept
        start = (
            axis.start if axis.start is None or kept is None else axis.start - kept[0] * (axis.cell_size or 0)
        )
        return replace(axis, samples=self.raw_samples, start=start)

    def _is_raw(self, queries: Echoes) -> bool:
        """Return whether the queries still need the enrolled calibration."""
        if (
            not self.spec.calibrations
            or queries.calibration is not None
            or queries.domain != self.axis.domain
        ):
            return False
        return not queries.axis.samples == self.axis.samples != self.raw_samples

    def _check_domain(self, queries: Echoes) -> None:
        expected, actual = self.axis, queries.axis
        if actual.domain == expected.domain:
            return
        cause = _describe_axes(expected, actual)
        if self.coherent or queries.is_clip or {expected.domain, actual.domain} != {"range", "frequency"}:
            option = Option("domain", expected.domain) if expected.frequency is None else "their frequency"
            raise InputMismatchError(
                t"{cause} If they are {expected.kind} too, set {option}; otherwise enroll echoes like these."
            )
        if compute_cell_size(expected) is None or compute_cell_size(actual) is None:
            raise InputMismatchError(
                t"{cause} To compare them, sweeps need their frequency or {Option('band')}, "
                t"and profiles their {Option('cell_size')}."
            )

    def _check_channel_count(self, queries: Echoes) -> None:
        expected, actual = (self.channels, self.raw_samples), (queries.channels, queries.axis.samples)
        if actual[0] == expected[0]:
            return
        hint: str | Message = "Pass the same channels, or enroll echoes like these."
        if queries.is_clip:
            pass
        elif actual == expected[::-1]:
            hint = _suggest_axes(
                "The axes appear to be swapped:", "x.swapaxes(1, 2)", "frames,samples,antennas"
            )
        elif queries.shape == expected:
            hint = "If this is one echo, pass x[None]."
        elif actual == (1, expected[0] * expected[1]):
            hint = f"If the channels are concatenated, pass x.reshape(-1, {expected[0]}, {expected[1]})."
        elif len(queries) == expected[0] and actual[1] == expected[1]:
            hint = _suggest_axes("If the channels come first,", "x.swapaxes(0, 1)", "antennas,frames,samples")
        raise InputMismatchError(
            t"These echoes have {_describe_shape(*actual)}, but the enrolled ones have "
            t"{_describe_shape(*expected)}. {hint}"
        )

    def _check_sampling(self, queries: Echoes, expected: Axis, is_raw: bool) -> None:
        actual = queries.axis
        is_size_unknown = None in (expected.cell_size, actual.cell_size) and expected.frequency is None
        if expected == actual or (expected.samples == actual.samples and is_size_unknown):
            return
        hint: str | Message = "Capture them with the same settings, or enroll echoes like these."
        if len(queries) == expected.samples != actual.samples and not queries.is_clip:
            option = (
                Option("echoes_in", "columns")
                if self.channels == 1
                else Option("axes", "samples,antennas,frames")
            )
            hint = Message(t"If the samples come first, pass x.T or load with {option}.")
        elif not (self.coherent or is_raw or queries.is_clip):
            hint = Message(t"Pass echoes of that length, or set {Option('cell_size')} on both to resample.")
        raise InputMismatchError(t"{_describe_axes(expected, actual)} {hint}")


def conform_echoes(echoes: Echoes, enrolled: Echoes) -> Echoes:
    """Convert `echoes` as `identify` would, so that they can be concatenated with `enrolled`."""
    converted = InputValidator.of(enrolled).validate_and_resample(echoes)
    if converted.domain != enrolled.domain:
        raise InputMismatchError(
            "Range profiles cannot be added to enrolled sweeps. Add sweeps, or enroll everything as profiles "
            "from radarshot.dsp.range_profiles."
        )
    drops_phase = np.iscomplexobj(converted.values) and not np.iscomplexobj(enrolled.values)
    return converted.replace(
        values=np.abs(converted.values) if drops_phase else converted.values,
        frequency=enrolled.frequency,
        cell_size=enrolled.cell_size,
        gain=enrolled.gain,
        **({} if converted.calibration else {"calibration": enrolled.calibration}),
    )


def _suggest_axes(condition: str, expression: str, axes: str) -> Message:
    return Message(t"{condition} pass {expression} or load with {Option('axes', axes)}.")


def _describe_axes(expected: Axis, actual: Axis) -> str:
    actual_text, expected_text = (f"{axis.kind} of {axis}" for axis in (actual, expected))
    return f"These echoes are {actual_text}, but the enrolled ones are {expected_text}."


def _describe_shape(channel_count: int, sample_count: int) -> str:
    return f"{channel_count} channel{'s' * (channel_count > 1)} of {sample_count} samples"
