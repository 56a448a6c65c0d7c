"""Spectrogram plots: recordings with their events, and the clips of each target."""

import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from radarshot.dsp.doppler import get_pulse_duration
from radarshot.dsp.events import iterate_events
from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes, split_clip_source
from radarshot.report.escaping import escape_matplotlib
from radarshot.report.inspection import group_rows_by_target, has_few_recordings
from radarshot.report.spectrogram import Spectrogram, remove_padding

_MAX_TARGETS, _MAX_CLIPS_PER_TARGET = 12, 6
_MAX_TITLE_LENGTH, _MAX_LABEL_LENGTH = 26, 16


def plot_clips(clips: Echoes, recordings: Sequence[Echoes] = ()) -> Figure:
    """Plot each recording with the spans of its clips, above a row of clips for each target.

    Args:
        clips: Clips or, to plot them with their detected events, a few uncut recordings.
        recordings: Recordings that `clips` were cut from, one row each.
    """
    if has_few_recordings(clips):
        recordings = [clips[row] for row in range(len(clips))]
        events = [event.clip for event in iterate_events(clips)]
        clips = Echoes.concatenate(events) if events else clips[:0]
    targets = group_rows_by_target(clips) if len(clips) else []
    row_count = len(recordings) + min(len(targets), _MAX_TARGETS)
    figure = Figure(figsize=(13, 2.1 * row_count), layout="constrained")
    subfigures = figure.subfigures(row_count, squeeze=False)[:, 0]
    for subfigure, recording in zip(subfigures, recordings, strict=False):
        _draw_recording(subfigure, remove_padding(recording), clips)
    for subfigure, (label, rows) in zip(subfigures[len(recordings) :], targets, strict=False):
        shown = sample_evenly(rows, _MAX_CLIPS_PER_TARGET)
        subfigure.suptitle(
            f"{escape_matplotlib(label or 'unlabeled')} ({len(shown)} of {len(rows):,} clips)",
            x=0.01,
            ha="left",
        )
        titles = [_get_short_source(clips.source(row)) for row in shown]
        draw_clip_row(subfigure, [clips[row] for row in shown], titles, _MAX_CLIPS_PER_TARGET)
    if len(targets) > _MAX_TARGETS:
        figure.suptitle(f"The first {_MAX_TARGETS} of {len(targets):,} targets")
    return figure


def draw_clip_row(subfigure: SubFigure, clips: list[Echoes], titles: list[str], column_count: int) -> None:
    """Draw the spectrograms of `clips` side by side, with one time scale and window."""
    panels = subfigure.subplots(1, column_count, sharex=True, sharey=True, squeeze=False)[0]
    min_length = min(remove_padding(clip).shape[2] for clip in clips)
    images = [Spectrogram.from_clip(clip, min_length) for clip in clips]
    for axes, image, title in zip(panels, images, titles, strict=False):
        _draw_spectrogram(axes, image)
        axes.set_title(escape_matplotlib(title), size=9)
    panels[0].set(
        ylabel=textwrap.fill(images[0].bin_label, _MAX_LABEL_LENGTH),
        xlim=(0, max(image.extent[1] for image in images)),
    )
    for axes in panels[len(clips) :]:
        axes.set_axis_off()


def _draw_recording(subfigure: SubFigure, recording: Echoes, clips: Echoes) -> None:
    axes, image = subfigure.subplots(), Spectrogram.from_clip(recording)
    _draw_spectrogram(axes, image)
    spans = []
    for row in range(len(clips)):
        source, time = split_clip_source(clips.source(row))
        if source == recording.source(0):
            length = clips.shape[2] if clips.pulse_counts is None else clips.pulse_counts[row]
            start = int(clips.source(row).rpartition(" ")[2]) if time is None else time
            spans.append((start, length * (get_pulse_duration(recording) or 1)))
    axes.broken_barh(
        spans, (0.02, 0.96), transform=axes.get_xaxis_transform(), facecolor="none", edgecolor="cyan"
    )
    axes.set(ylabel=textwrap.fill(image.bin_label, _MAX_LABEL_LENGTH), xlim=image.extent[:2])
    title = f"{recording.source(0)}: {len(spans):,} outlined {'clip' if len(spans) == 1 else 'clips'}"
    subfigure.suptitle(escape_matplotlib(title), x=0.01, ha="left")
    subfigure.colorbar(axes.images[0], ax=axes, label="dB above floor", pad=0.01)


def _draw_spectrogram(axes: Axes, image: Spectrogram) -> None:
    axes.imshow(
        image.span_db * image.levels,
        "magma",
        extent=image.extent,
        origin="lower",
        aspect="auto",
        vmin=0,
        vmax=image.span_db,
    )
    axes.set_xlabel(image.time_label)


def _get_short_source(source: str) -> str:
    return source if len(source) <= _MAX_TITLE_LENGTH else "…" + source[-_MAX_TITLE_LENGTH:]
