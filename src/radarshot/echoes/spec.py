"""The input specification: everything that two sets of echoes must share to be compared."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from radarshot.echoes.axis import GRID_TOLERANCE, Axis
from radarshot.echoes.calibration import Calibration
from radarshot.exceptions import InputMismatchError, Message, Option
from radarshot.persistence.schema import file_keys

# Sensor settings that only scale the echoes, and so matter only with gain="keep".
GAIN_SETTINGS = ("receiver_gain", "transmit_power")


@file_keys("pulses_per_frame", "pulse_interval", "frame_interval", "carrier_frequency")
class SlowTime(NamedTuple):
    """The sampling of a clip's slow-time axis. None means unknown."""

    pulses_per_frame: int | None = None
    """The length of one coherent burst, if there are gaps between bursts."""
    pulse_interval: float | None = None
    """Seconds between the pulses of a burst."""
    frame_interval: float | None = None
    """Seconds between the starts of bursts."""
    carrier_frequency: float | None = None
    """Hz; converts Doppler frequency to radial velocity."""


class Difference(NamedTuple):
    """A property in which two specifications differ, with both values as text."""

    name: str
    expected: object
    actual: object


@file_keys(
    "axis",
    "channels",
    "channel_names",
    "polarizations",
    "gain",
    "sensor",
    "calibrations",
    "is_clip",
    "slow_time",
)
@dataclass(frozen=True)
class InputSpec:
    """What was measured, and how it was processed. A property that one side does not record is not compared.

    Args:
        axis: The domain and the sampling grid.
        channel_count: The number of channels.
        channel_names: The antenna, polarization, S-parameter or field component of each channel; or empty.
        polarizations: The distinct polarizations of the echoes, sorted.
        gain: "keep" or "ignore".
        sensor: Settings that change the echoes, as text.
        calibrations: The distinct calibrations of the echoes. They share their steps and their gate.
        is_clip: Whether the echoes have a slow-time axis.
        slow_time: The sampling of that axis.
    """

    axis: Axis
    channel_count: int
    channel_names: tuple[str, ...]
    polarizations: tuple[str, ...]
    gain: str
    sensor: dict[str, str]
    calibrations: tuple[Calibration, ...]
    is_clip: bool
    slow_time: SlowTime

    @property
    def treatment(self) -> str:
        """The calibration steps as text, or "raw"."""
        return self.calibrations[0].treatment if self.calibrations else "raw"

    def check(
        self,
        actual: InputSpec,
        ignore: Collection[str] = (),
        names: tuple[str, str] = ("the enrolled echoes", "these echoes"),
    ) -> None:
        """Raise `InputMismatchError` unless `actual` matches, up to the order of its channels.

        Args:
            ignore: Names of differences that the caller converts or allows.
            names: What the message calls the expected and the actual echoes.
        """
        for difference in self.find_differences(actual):
            if difference.name not in ignore:
                raise InputMismatchError(
                    t"The {difference.name} differs: {difference.actual} in {names[1]}, "
                    t"but {difference.expected} in {names[0]}. {_HINTS.get(difference.name, _DEFAULT_HINT)}"
                )

    def check_polarizations(self, actual: InputSpec) -> None:
        """Raise `InputMismatchError` if `actual` has a polarization that this specification lacks."""
        if self.polarizations and actual.polarizations:
            self.check(replace(self, polarizations=actual.polarizations))

    def find_differences(self, actual: InputSpec) -> Iterator[Difference]:
        """Yield the differences, the most basic first. `actual` may lack some of the polarizations."""
        if self.axis.domain != actual.axis.domain:
            yield Difference(
                "domain", Option("domain", self.axis.domain), Option("domain", actual.axis.domain)
            )
        if self.is_clip != actual.is_clip:
            yield Difference("slow-time axis", *(_describe_slow_time(spec) for spec in (self, actual)))
        if self.channel_count != actual.channel_count:
            counts = (spec.channel_count for spec in (self, actual))
            yield Difference("number of channels", *(f"{n} channel{'s' * (n > 1)}" for n in counts))
        if self.polarizations and not set(actual.polarizations) <= set(self.polarizations):
            yield Difference("polarization", ", ".join(self.polarizations), ", ".join(actual.polarizations))
        if self.channel_names and actual.channel_names and self.find_channel_order(actual) is None:
            yield Difference("channel list", ", ".join(self.channel_names), ", ".join(actual.channel_names))
        if self.treatment != actual.treatment:
            yield Difference("calibration", self.treatment, actual.treatment)
        elif self.calibrations and actual.calibrations:
            yield from _find_gate_difference(self.calibrations[0], actual.calibrations[0])
        if self.axis != actual.axis:
            yield Difference("axis", self.axis, actual.axis)
        if self.gain != actual.gain:
            yield Difference("gain mode", Option("gain", self.gain), Option("gain", actual.gain))
        if self.is_range_fixed and not self.has_same_start(actual):
            yield Difference("range start", f"{self.axis.start:g} m", f"{actual.axis.start:g} m")
        for key in sorted(self.sensor.keys() & actual.sensor.keys()):
            if self.sensor[key] != actual.sensor[key] and (self.gain == "keep" or key not in GAIN_SETTINGS):
                yield Difference(f"sensor setting {key}", self.sensor[key], actual.sensor[key])
        if self.is_clip:
            for key, first, second in zip(SlowTime._fields, self.slow_time, actual.slow_time, strict=True):
                tolerance = _FRAME_JITTER if key.endswith("_interval") else 1e-4
                if first and second and not math.isclose(first, second, rel_tol=tolerance):
                    yield Difference(key, f"{first:g}", f"{second:g}")

    def find_channel_order(self, actual: InputSpec) -> list[int] | None:
        """Return the channel of `actual` that has each expected name, or None if the names differ."""
        expected_names, actual_names = ([n.casefold() for n in spec.channel_names] for spec in (self, actual))
        if sorted(expected_names) != sorted(actual_names):
            return None
        return [actual_names.index(name) for name in expected_names]

    @property
    def is_range_fixed(self) -> bool:
        """Whether absolute range counts. Profiles whose gain is ignored are aligned on the target instead."""
        return self.gain == "keep" or self.axis.properties.is_signed or self.is_clip

    def has_same_start(self, actual: InputSpec) -> bool:
        """Return whether the first samples lie within a tenth of a cell, or either range is unknown."""
        if self.axis.start is None or actual.axis.start is None:
            return True
        tolerance = 0.1 * (self.axis.cell_size or 0)
        return math.isclose(self.axis.start, actual.axis.start, rel_tol=GRID_TOLERANCE, abs_tol=tolerance)

    def merge(self, other: InputSpec) -> InputSpec:
        """Return the specification of the union of two matching sets: whatever either of them records."""
        return replace(
            self,
            axis=replace(self.axis, start=_coalesce(self.axis.start, other.axis.start)),
            channel_names=self.channel_names or other.channel_names,
            polarizations=tuple(sorted({*self.polarizations, *other.polarizations})),
            sensor=other.sensor | self.sensor,
            slow_time=SlowTime(*map(_coalesce, self.slow_time, other.slow_time, strict=True)),
        )


def list_polarizations(column: np.ndarray | None) -> tuple[str, ...]:
    """Return the distinct known polarizations. "VV+HH" equals "HH+VV", as channels are matched by name."""
    names = set() if column is None else set(column.tolist())
    return tuple(sorted({"+".join(sorted(name.upper().split("+"))) for name in names if name}))


def _coalesce(first: Any, second: Any) -> Any:
    return second if first is None else first


def _describe_slow_time(spec: InputSpec) -> str:
    return "clips (echoes × channels × slow time × samples)" if spec.is_clip else "static echoes"


def _find_gate_difference(expected: Calibration, actual: Calibration) -> Iterator[Difference]:
    if not expected.has_same_gate(actual):
        if expected.kept and actual.kept:
            texts = (
                f"samples {c.kept[0]} to {c.kept[1] - 1} of {c.samples}" for c in (expected, actual) if c.kept
            )
            yield Difference("range gate", *texts)
        else:
            yield Difference("range gate", "one gate", "another gate")


# Sensors that measure their own pulse or frame rate report it with this relative jitter.
_FRAME_JITTER = 0.05

_DEFAULT_HINT = Message("Use echoes that were measured with the same settings.")
_CALIBRATION_HINT = Message(
    t"Load both from their raw files with the same {Option('background')}, {Option('range_gate')} "
    t"and {Option('sphere')}."
)
_HINTS = {
    "calibration": _CALIBRATION_HINT,
    "range gate": _CALIBRATION_HINT,
    "slow-time axis": Message(t"Load both with the same {Option('slow_time')}."),
    "gain mode": Message(t"Load both with the same {Option('gain')}."),
    "polarization": Message(
        t"Select the same {Option('polarization')}, or load with {Option('polarization', 'mixed')} "
        t"to pool the polarizations."
    ),
}
