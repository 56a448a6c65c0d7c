"""Plots queries together with their nearest support echoes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radarshot.echoes import Echoes
from radarshot.recognition import Gallery, Identification
from radarshot.report.clip_plot import draw_clip_row
from radarshot.report.escaping import escape_matplotlib
from radarshot.report.spectrogram import adopt_axes
from radarshot.report.trace import Trace

_NEIGHBOR_COUNT = 3
_MAX_CHANNELS = 8
_MAX_SOURCE_LENGTH = 40


def plot_explanation(gallery: Gallery, queries: Echoes) -> Figure:
    """Plot each query with its nearest support echoes under the model's distance.

    Static echoes are overlaid, in one panel per channel. Clips are spectrograms side by side.
    """
    identifications, distances = gallery.identify(queries), gallery.scorer.distances(queries)
    support, validated = gallery.support, gallery.validator.validate_and_resample(queries)
    labels = np.char.add(
        np.asarray(support.labels).astype(str), np.where(gallery.guessed, " (pseudo-label)", "")
    )
    channels = min(support.channels, _MAX_CHANNELS)
    columns = min(len(queries), 2) if channels == 1 and not support.is_clip else 1
    rows = int(np.ceil(len(queries) / columns))
    width = 11 if support.is_clip else 6 * columns if channels == 1 else 6 + channels
    figure = Figure(figsize=(width, 2.4 * rows), layout="constrained")
    subfigures = figure.subfigures(rows, columns, squeeze=False).flat
    for row, (identification, subfigure) in enumerate(zip(identifications, subfigures, strict=False)):
        nearest = np.argsort(distances[row])[:_NEIGHBOR_COUNT]
        names = [f"{labels[index]}, distance {distances[row, index]:.2g}" for index in nearest]
        title = _format_title(identification, gallery.threshold.novelty)
        subfigure.suptitle(escape_matplotlib(title), x=0.01, ha="left", size=10)
        if support.is_clip:
            clips = [adopt_axes(validated[row], support), *(support[index] for index in nearest)]
            draw_clip_row(subfigure, clips, ["query", *names], 1 + _NEIGHBOR_COUNT)
            continue
        panels = subfigure.subplots(1, channels, sharey=True, squeeze=False)[0]
        for example in nearest:
            _draw_trace(
                panels, trace := Trace.from_echo(support[example], support.gain), linewidth=1, alpha=0.7
            )
        query_trace = Trace.from_echo(validated[row], support.gain)
        # A query given as a bare array has no cell size or range offset, so it takes the support's axis.
        if len(query_trace.positions) == len(trace.positions):
            query_trace = trace._replace(channels=query_trace.channels)
        _draw_trace(panels, query_trace, linewidth=1.2, color="black")
        if support.gain == "ignore":
            panels[0].set_yticks(())
        legend = [*map(escape_matplotlib, names), "query"]
        (panels[0] if channels == 1 else subfigure).legend(
            panels[0].lines,
            legend,
            loc="best" if channels == 1 else "outside right center",
            fontsize=8,
            frameon=False,
        )
        if support.channels > 1:
            for channel, axes in enumerate(panels):
                axes.set_title(f"channel {channel}", size=8)
    if channels < support.channels and not support.is_clip:
        figure.suptitle(f"The first {channels} of {support.channels} channels")
    return figure


def _format_title(identification: Identification, threshold: float) -> str:
    prediction = (
        "unknown"
        if identification.label is None
        else f"{identification.label} ({identification.probability:.0%})"
    )
    source = identification.source
    if len(source) > _MAX_SOURCE_LENGTH:
        source = "…" + source[-_MAX_SOURCE_LENGTH:]
    return f"{source}: {prediction}, novelty {identification.novelty:.2g} (threshold {threshold:.2g})"


def _draw_trace(panels: list[Axes], trace: Trace, **style: Any) -> None:
    for axes, channel in zip(panels, trace.channels, strict=False):
        axes.plot(trace.positions, channel, **style)
        axes.set_xlabel(trace.axis_label)
    panels[0].set_ylabel("amplitude" if trace.channels.min() < 0 else "magnitude")
