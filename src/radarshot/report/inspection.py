"""Summarizes a set of echoes, so that the user can verify how it was read.

The text is for `radarshot inspect` and `radarshot serve`, so it names command-line flags. Field names are
keys in the JSON output.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from radarshot.dsp.doppler import get_pulse_duration
from radarshot.dsp.events import iterate_events
from radarshot.dsp.extent import noise_floor, target_extent
from radarshot.dsp.profiles import compute_magnitudes, range_profiles
from radarshot.dsp.sampling import compute_angle_span, find_repeated_rows, sample_evenly
from radarshot.echoes import Echoes, strip_row_suffix
from radarshot.io.field_names import SESSION_PATTERN
from radarshot.io.plausibility import is_probably_decibels
from radarshot.report.spectrogram import Spectrogram
from radarshot.utils.formatting import format_list

# Statistics and plots use at most this many evenly spaced echoes per target.
_MAX_SAMPLED_ECHOES = 200
# Shorter profiles are too short to separate the target from the background.
_MIN_CELL_COUNT = 16
# The spectrograms of this many clips of each target give its mean spectrum, on this many bins.
_MAX_SAMPLED_CLIPS, _SPECTRUM_BIN_COUNT = 5, 64
# Events are detected in, and drawn on, up to this many recordings.
MAX_RECORDINGS = 4
_BARS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class TargetSummary:
    """Medians over the echoes of one target. A value that cannot be measured is None.

    Attributes:
        echoes, groups: Their numbers.
        azimuth, elevation: The first and last angle in degrees.
        level_db: The mean power of the values; None if gain is ignored.
        first_cell, length_cells: The target's extent in the range profile.
        snr_db: The target's mean power over the whole window, relative to the noise or clutter floor.
    """

    label: str | None
    echoes: int
    azimuth: tuple[float, float] | None
    elevation: tuple[float, float] | None
    groups: int | None
    level_db: float | None
    first_cell: int | None = None
    length_cells: int | None = None
    snr_db: float | None = None


@dataclass(frozen=True)
class SlowTimeSummary:
    """The slow-time axis of a set of clips.

    Attributes:
        pulses, seconds: The length of the shortest and of the longest clip.
        bin_label, bin_range: The quantity that the spectrograms show over time, and its limits.
        cut: How the clips were cut from their recordings, if they were.
        events: The number of detected events, for a few uncut recordings.
    """

    pulses: tuple[int, int]
    seconds: tuple[float, float] | None
    pulses_per_frame: int | None
    bin_label: str
    bin_range: tuple[float, float]
    cut: str | None
    events: int | None


@dataclass(frozen=True)
class Summary:
    """The shape, axis and metadata of a set of echoes.

    Attributes:
        kind: The plural name of the domain's echoes, such as "range profiles".
        values: The type of the values, such as "linear magnitudes".
        cells, cell_size, first_range: The range axis; for other domains, that of the derived profiles.
        duplicates: The number of echoes that equal an earlier one.
        notes: What the reader inferred, by topic.
        slow_time: None unless the echoes are clips.
    """

    echoes: int
    channels: int
    samples: int
    kind: str
    domain: str
    gain: str
    groups: int | None
    values: str
    peak: float
    band_hz: tuple[float, float] | None
    cells: int | None
    cell_size: float | None
    first_range: float
    polarizations: list[str]
    duplicates: int
    targets: list[TargetSummary]
    notes: dict[str, str]
    warnings: list[str]
    slow_time: SlowTimeSummary | None


def summarize_echoes(echoes: Echoes) -> tuple[Summary, list[np.ndarray]]:
    """Return the summary and, for a sample of each target, its normalized profiles or its clips' spectra."""
    warnings, targets, magnitudes, decibel_targets = [], [], [], []
    try:
        first_echo = echoes[0].with_values(echoes.values[:1, :, 0]) if echoes.is_clip else echoes[0]
        first_echo.pulse_counts = None
        profile = (
            None
            if echoes.domain == "doppler" or (echoes.is_clip and echoes.shape[-1] == 1)
            else range_profiles(first_echo)
        )
    except ValueError as error:
        profile = None
        warnings.append(str(error))
    for label, rows in group_rows_by_target(echoes):
        subset, measurements = echoes[subsample_rows(rows)], {}
        if echoes.is_clip:
            magnitudes.append(_compute_mean_spectra(echoes[sample_evenly(rows, _MAX_SAMPLED_CLIPS)]))
        elif profile is not None:
            magnitudes.append(compute_magnitudes(subset).astype(float))
            if len(profile.axis) >= _MIN_CELL_COUNT:
                measurements = _measure_target(magnitudes[-1] ** 2)
        if not echoes.is_clip and _is_suspected_decibels(subset):
            decibel_targets.append(str(label))
        azimuth, elevation = (
            None if angle is None else compute_angle_span(angle[rows])
            for angle in (echoes.azimuth, echoes.elevation)
        )
        groups = None if echoes.groups is None else len(np.unique(echoes.groups[rows]))
        level = _compute_level_db(subset) if echoes.gain == "keep" and not echoes.is_clip else None
        targets.append(TargetSummary(label, len(rows), azimuth, elevation, groups, level, **measurements))

    # The reader checks the scale of the whole set, so it misses a single target in dB.
    if 0 < len(decibel_targets) < len(targets):
        warnings.append(f"Only the echoes of {format_list(decibel_targets)} look like dB. Check their files.")
    duplicates = find_repeated_rows(echoes.values)
    frequency = echoes.frequency
    summary = Summary(
        echoes=len(echoes),
        channels=echoes.channels,
        samples=len(echoes.axis),
        kind=echoes.axis.kind,
        domain=echoes.domain,
        gain=echoes.gain,
        groups=None if echoes.groups is None else len(np.unique(echoes.groups)),
        values=_describe_values(echoes),
        peak=float(np.abs(echoes.values).max()),
        band_hz=None if frequency is None else (float(frequency[0]), float(frequency[-1])),
        cells=len(profile.axis) if profile else None,
        cell_size=profile.cell_size if profile else None,
        first_range=compute_first_range(echoes, profile) if profile else 0.0,
        polarizations=[] if echoes.polarization is None else np.unique(echoes.polarization).tolist(),
        duplicates=len(duplicates),
        targets=targets,
        notes=echoes.notes,
        warnings=warnings + _list_warnings(echoes, targets, duplicates),
        slow_time=_summarize_slow_time(echoes) if echoes.is_clip else None,
    )
    return summary, magnitudes


def describe_summary(summary: Summary, show_flags: bool = True) -> dict[str, str]:
    """Format the summary as text by topic, with the flags that change a default if `show_flags`."""
    axis = f"{summary.cells:,} cells" if summary.cells else "no range profile"
    if summary.slow_time and not summary.cells:
        axis = f"{summary.samples:,} Doppler bins" if summary.domain == "doppler" else "1 range cell"
    if summary.cells and summary.cell_size:
        axis += f" of {summary.cell_size:.3g} m, {summary.cells * summary.cell_size:.4g} m in total"
        axis += f" from {summary.first_range:.3g} m" if summary.first_range and not summary.band_hz else ""
    elif summary.cells:
        axis += " of unknown size" + " (--cell-size)" * show_flags
    if summary.band_hz:
        low, high = (frequency / 1e9 for frequency in summary.band_hz)
        axis = f"{summary.samples:,} frequencies, {low:.5g} to {high:.5g} GHz, giving {axis}"
    elif summary.domain != "range" and (summary.cells or not summary.slow_time):
        axis = f"{summary.samples:,} samples, giving {axis}"
    count = (
        {"clips": f"{summary.echoes:,}, of {summary.kind}"}
        if summary.slow_time
        else {summary.kind: f"{summary.echoes:,}"}
    )
    fields = {
        **count,
        "channels": f"{summary.channels:,}" if summary.channels > 1 else "",
        "targets": "unlabeled" if summary.targets[0].label is None else f"{len(summary.targets):,}",
        "groups": f"{summary.groups:,}" if summary.groups else "",
        "axis": axis,
        **(_describe_slow_time(summary.slow_time, show_flags) if summary.slow_time else {}),
        "scale": f"{summary.values}, up to {summary.peak:.4g}",
        "gain": "kept, so amplitude is a feature"
        if summary.gain == "keep"
        else "ignored" + " (--gain)" * show_flags,
        "polarization": ", ".join(summary.polarizations),
        "duplicates": f"{summary.duplicates:,}",
    }
    notes = {
        name: f"{fields[name]}: {note}" if fields.get(name) else note for name, note in summary.notes.items()
    }
    return {name: text for name, text in (fields | notes).items() if text}


def has_few_recordings(clips: Echoes) -> bool:
    """Return whether `clips` are at most `MAX_RECORDINGS` whole recordings, each in its own file."""
    sources = map(clips.source, range(len(clips)))
    return len(clips) <= MAX_RECORDINGS and all(strip_row_suffix(source) == source for source in sources)


def _summarize_slow_time(clips: Echoes) -> SlowTimeSummary:
    lengths = [clips.shape[2]] if clips.pulse_counts is None else clips.pulse_counts.tolist()
    duration, image = get_pulse_duration(clips), Spectrogram.from_clip(clips[0])
    return SlowTimeSummary(
        pulses=(min(lengths), max(lengths)),
        seconds=(min(lengths) * duration, max(lengths) * duration) if duration else None,
        pulses_per_frame=clips.pulses_per_frame,
        bin_label=image.bin_label,
        bin_range=(float(image.extent[2]), float(image.extent[3])),
        cut=clips.reading.get("cut"),
        events=sum(1 for _ in iterate_events(clips)) if has_few_recordings(clips) else None,
    )


def _describe_slow_time(summary: SlowTimeSummary, show_flags: bool) -> dict[str, str]:
    def format_span(span: tuple[float, float], format_spec: str) -> str:
        return " to ".join(dict.fromkeys(format(value, format_spec) for value in span))

    length = f"{format_span(summary.pulses, ',')} pulses"
    length += f" in frames of {summary.pulses_per_frame}" if summary.pulses_per_frame else ""
    if summary.seconds:
        length += f", {format_span(summary.seconds, ',.2f')} s"
    else:
        length += ", at an unknown rate" + " (--frame-rate)" * show_flags
    events = f"{summary.events} detected" + " (--cut events)" * show_flags
    return {
        "length": length,
        summary.bin_label: format_span(summary.bin_range, ".3g"),
        "cut into": summary.cut or "",
        "events": "" if summary.events is None else events,
    }


def _compute_mean_spectra(clips: Echoes) -> np.ndarray:
    """Return the mean level over time of each clip's spectrogram, shape (clips, `_SPECTRUM_BIN_COUNT`)."""
    spectra = [Spectrogram.from_clip(clips[row]).levels.mean(1) for row in range(len(clips))]
    indices = np.arange(_SPECTRUM_BIN_COUNT)
    return np.array([spectrum[indices * len(spectrum) // _SPECTRUM_BIN_COUNT] for spectrum in spectra])


def group_rows_by_target(echoes: Echoes) -> list[tuple[str | None, np.ndarray]]:
    """Return each label with its row indices. Unlabeled echoes have the single label None."""
    if echoes.labels is None:
        return [(None, np.arange(len(echoes)))]
    order = np.argsort(echoes.labels, kind="stable")
    labels, starts = np.unique(echoes.labels[order], return_index=True)
    return list(zip(map(str, labels), np.split(order, starts[1:]), strict=True))


def subsample_rows(rows: np.ndarray) -> np.ndarray:
    """Return at most `_MAX_SAMPLED_ECHOES` evenly spaced entries of `rows`."""
    return rows[:: math.ceil(len(rows) / _MAX_SAMPLED_ECHOES)]


def compute_first_range(echoes: Echoes, profile: Echoes) -> float:
    """Return the range of the first cell of `profile`: in meters, or in cells if their size is unknown."""
    cell_size = profile.cell_size or 1.0
    if echoes.frequency is not None:
        return -(len(profile.axis) // 2) * cell_size
    if echoes.range_start is not None and profile.cell_size:
        return echoes.range_start
    cropped_cells = echoes.calibration.kept[0] if echoes.calibration and echoes.calibration.kept else 0
    return cropped_cells * cell_size


def _describe_values(echoes: Echoes) -> str:
    if np.iscomplexobj(echoes.values):
        return "complex"
    if not (properties := echoes.axis.properties).is_signed:
        return "linear magnitudes"
    return "real samples" if properties.is_spectral else "signed samples"


def _is_suspected_decibels(echoes: Echoes) -> bool:
    is_scale_inferred = (
        not echoes.axis.properties.is_signed and np.isrealobj(echoes.values) and "scale" not in echoes.reading
    )
    samples = len(echoes.axis)
    return (
        is_scale_inferred
        and samples >= _MIN_CELL_COUNT
        and is_probably_decibels(echoes.values.reshape(-1, samples))
    )


def _compute_level_db(echoes: Echoes) -> float | None:
    values = echoes.by_channel.astype(np.result_type(echoes.values, float))
    if echoes.axis.properties.is_signed:
        values = values - values.mean(-1, keepdims=True)
    power = np.median(np.mean(np.abs(values) ** 2, (1, 2)))
    return round(10 * math.log10(power), 1) if 0 < power < np.inf else None


def _measure_target(power: np.ndarray) -> dict[str, Any]:
    """Return the median extent and SNR of power profiles, shape (echo_count, cell_count)."""
    cells = power.shape[1]
    first, length = target_extent(power)
    # The window is circular, so unwrap the start cells around the first one before taking the median.
    first = np.median((first - first[0] + cells // 2) % cells) + first[0] - cells // 2
    floor = noise_floor(power)
    signal = power.mean(1) - floor
    with np.errstate(divide="ignore"):
        snr = float(10 * np.log10(np.median(signal.clip(0) / floor)))
    return {
        "first_cell": round(first) % cells,
        "length_cells": round(np.median(length)),
        "snr_db": round(snr, 1) if np.isfinite(snr) else None,
    }


def _list_warnings(
    echoes: Echoes, targets: list[TargetSummary], duplicates: list[tuple[int, int]]
) -> list[str]:
    warnings = []
    if duplicates:
        row, original = duplicates[0]
        warnings.append(
            f"{echoes.source(row)} duplicates {echoes.source(original)}. "
            "Duplicates on both sides of a split inflate accuracy."
        )
    labels = echoes.labels
    if labels is not None and (
        conflicts := [pair for pair in duplicates if labels[pair[0]] != labels[pair[1]]]
    ):
        row, original = conflicts[0]
        warnings.append(f"{echoes.source(row)} equals {echoes.source(original)}, but has another label.")
    if len(targets) == len(echoes) > 10:
        warnings.append(
            "Every echo has a different label. Check --label-column or, for a directory, --pattern."
        )
    unread = echoes.notes.get("not read", "").split(", ")
    if echoes.groups is None and (
        session_keys := [key for key in unread if re.fullmatch(rf"(.+\.)?{SESSION_PATTERN}", key.lower())]
    ):
        warnings.append(f"If {session_keys[0]} identifies the recording, give --group-key {session_keys[0]}.")
    return warnings


def format_sparkline(profiles: np.ndarray, width: int) -> str:
    """Draw the mean profile as `width` block characters, each the maximum of its cells."""
    mean = profiles.mean(0)
    heights = np.maximum.reduceat(mean, np.arange(min(width, len(mean))) * len(mean) // min(width, len(mean)))
    return "".join(
        _BARS[level] for level in np.ceil(heights / (mean.max() or 1) * (len(_BARS) - 1)).astype(int)
    )
