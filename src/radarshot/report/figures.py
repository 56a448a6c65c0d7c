"""Plots of an evaluation's metrics, and the layout that the report's plots share."""

import math
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radarshot.evaluation import Evaluation
from radarshot.evaluation.results import Result
from radarshot.report.escaping import escape_matplotlib, format_condition, format_plot_title

_MAX_LABELED_TARGETS = 16
_CHANCE_STYLE: dict[str, Any] = {"color": "0.45", "linestyle": ":", "linewidth": 1.2}
_AXIS_LABELS = {"snr": "query SNR (dB)", "shots": "shots", "ways": "ways"}
_MARKERS = "osD^v"
_COLOR_COUNT = 10


def create_grid(count: int, size: tuple[float, float], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` subplots, each of `size` (width, height) in inches."""
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def add_legend(figure: Figure, handles: Iterable[Artist], names: Iterable[object]) -> None:
    """Add a legend to the right of the subplots. The saved figure expands to include it."""
    labels = [escape_matplotlib(name) for name in names]
    figure.legend(list(handles), labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 0.97))


def get_line_style(index: int) -> dict[str, Any]:
    """Return the color and marker of series `index`. Both vary, so that grayscale prints are readable."""
    marker = _MARKERS[(index + index // _COLOR_COUNT) % len(_MARKERS)]
    return {"color": f"C{index % _COLOR_COUNT}", "marker": marker}


def plot_accuracy(evaluation: Evaluation) -> Figure:
    """Plot accuracy with its 95% interval against the first of SNR, shots and ways that varies.

    Class-incremental sessions are always plotted against their ways.
    """
    rows = evaluation.rows()
    values = {key: list(dict.fromkeys(row[key] for row in rows)) for key in _AXIS_LABELS}
    keys = ["ways"] if evaluation.protocol.incremental else _AXIS_LABELS
    x_key = next((key for key in keys if len(values[key]) > 1), "shots")
    panel_keys = [key for key in ("ways", "shots", "snr") if key != x_key and values[key] != [None]]
    conditions = [
        dict(zip(panel_keys, combination, strict=True))
        for combination in product(*(values[key] for key in panel_keys))
    ]
    columns = 2 if len(conditions) == 4 else 3
    figure, grid = create_grid(len(conditions), (5 if len(conditions) == 1 else 3.1, 3.2), columns)
    positions = np.arange(len(values[x_key]))
    for axes, condition in zip(grid, conditions, strict=True):
        lines: list[Any] = []
        for index, model in enumerate(evaluation.models):
            model_rows = [row for row in rows if row["model"] == model and condition.items() <= row.items()]
            accuracy, interval = 100 * np.array([(row["accuracy"], row["interval"]) for row in model_rows]).T
            lines.append(
                axes.errorbar(positions, accuracy, interval, capsize=3, markersize=5, **get_line_style(index))
            )
        edges = np.append(positions, len(positions)) - 0.5
        lines.append(
            axes.stairs([100 / row["ways"] for row in model_rows], edges, baseline=None, **_CHANCE_STYLE)
        )
        ticks = ["none" if value is None else value for value in values[x_key]]
        axes.set_xticks(positions, [tick if isinstance(tick, str) else f"{tick:g}" for tick in ticks])
        title = ", ".join(format_condition(*item) for item in condition.items())
        axes.set(xlabel=_AXIS_LABELS[x_key], title=title, xlim=edges[[0, -1]], ylim=(0, 103))
        axes.grid(alpha=0.3)
    for axes in grid[::columns]:
        axes.set_ylabel("accuracy (%)")
    add_legend(figure, lines, [*evaluation.models, "chance"])
    return figure


def plot_open_set_curves(results: Collection[Result]) -> Figure:
    """Plot the ROC and OSCR curves, given one result per model."""
    figure, (roc, oscr) = create_grid(2, (3.9, 3.7))
    lines = []
    for index, result in enumerate(results):
        curves = result.compute_curves()
        style: dict[str, Any] = get_line_style(index) | {"markevery": 20, "markersize": 4}
        accepted = 100 * curves["unknown_accepted"]
        lines += roc.plot(accepted, 100 * curves["known_accepted"], **style)
        oscr.plot(accepted, 100 * curves["known_correct"], **style)
    lines += roc.plot((0, 100), (0, 100), **_CHANCE_STYLE)
    oscr.plot((0, 100), (0, 100 / result.ways), **_CHANCE_STYLE)
    roc.set(title="ROC", ylabel="known echoes accepted (%)")
    oscr.set(title="OSCR", ylabel="known echoes accepted and correct (%)")
    for axes in (roc, oscr):
        axes.set(xlabel="unknown echoes accepted (%)", xlim=(0, 100), ylim=(0, 102))
        axes.grid(alpha=0.3)
    add_legend(figure, lines, [*(result.model for result in results), "chance"])
    return figure


def plot_confusion(matrices: Mapping[str, np.ndarray], names: Collection[Any]) -> Figure:
    """Plot confusion matrices of counts, keyed by title, as percentages of their rows."""
    side = 2.6 + 0.22 * min(len(names), _MAX_LABELED_TARGETS)
    figure, grid = create_grid(len(matrices), (side, side), columns=2 if side > 4 else 3)
    for axes, (title, counts) in zip(grid, matrices.items(), strict=True):
        percent = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.imshow(percent, cmap="Blues", vmin=0, vmax=100)
        axes.set(title=format_plot_title(title), xlabel="predicted", ylabel="true")
        if len(names) <= _MAX_LABELED_TARGETS:
            axes.set_xticks(range(len(names)), map(escape_matplotlib, names), rotation=45, ha="right")
            axes.set_yticks(range(len(names)), map(escape_matplotlib, names))
            for row, column in np.argwhere(percent >= 0.5):
                color = "white" if percent[row, column] > 55 else "black"
                axes.text(
                    column, row, f"{percent[row, column]:.0f}", ha="center", va="center", color=color, size=8
                )
    return figure
