"""The plots of a study's report."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from radarshot.dsp.profiles import compute_magnitudes
from radarshot.echoes import Echoes
from radarshot.report.escaping import escape_matplotlib, format_plot_title
from radarshot.studies.spec import Metrics, Part, list_target_names

_MAX_TARGETS, _MAX_PROFILES, _MAX_TSNE_POINTS = 12, 300, 1000


def plot_part(part: Part, records: Sequence[Mapping[str, Any]], chance: float | None) -> Figure:
    """Plot a noise table against SNR, and any other table's first column by row, with the paper's values."""
    is_snr_sweep, names = part.name.startswith("noise"), [escape_matplotlib(row.name) for row in part.rows]
    figure = Figure(figsize=(7, 3.6 if is_snr_sweep else 0.9 + 0.27 * len(names)), layout="constrained")
    axes = figure.add_subplot()
    values = np.array([[record["mean"], record["interval"], record["paper"]] for record in records], float)
    means, intervals, published = values.T.reshape(3, len(names), -1)
    if is_snr_sweep:
        levels = [column.title for column in part.columns]
        for name, mean, interval, published_row in zip(names, means, intervals, published, strict=True):
            line = axes.errorbar(levels, mean, interval, marker="o", capsize=2, label=name)[0]
            axes.plot(levels, published_row, "x", color=line.get_color())
        if np.isfinite(published).any():
            axes.plot([], [], "x", color="0.4", label="paper, other data")
        axes.set(xlabel="SNR", ylabel="macro F1 (%)" if "F1" in part.title else "accuracy (%)")
    else:
        axes.errorbar(means[:, 0], names, xerr=intervals[:, 0], fmt="o", capsize=3, label="measured")
        if np.isfinite(published[:, 0]).any():
            axes.plot(published[:, 0], names, "x", color="0.4", label="paper, other data")
        axes.set(xlabel=part.columns[0].title, ylim=(len(names) - 0.5, -0.5))
    if chance is not None:
        (axes.axhline if is_snr_sweep else axes.axvline)(100 * chance, color="0.4", ls=":", label="chance")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def plot_mean_losses(curves: Mapping[str, np.ndarray]) -> Figure:
    """Plot one training curve per subplot, as the methods' losses are not comparable."""
    columns = min(len(curves), 4)
    rows = math.ceil(len(curves) / columns)
    figure = Figure(figsize=(2.5 * columns + 0.5, 1.8 * rows + 0.4), layout="constrained")
    for index, (name, losses) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.plot(np.arange(1, len(losses) + 1), losses, lw=0.8)
        axes.set_title(format_plot_title(name), size=9)
    figure.supxlabel("update", size=10)
    figure.supylabel("training loss", size=10)
    return figure


def plot_profiles(echoes: Echoes) -> Figure:
    """Plot an image of the range profiles of each target, with square-root compression."""
    names = list_target_names(echoes)[:_MAX_TARGETS]
    rows = math.ceil(len(names) / 3)
    figure = Figure(figsize=(10, 1.9 * rows), layout="constrained")
    for index, name in enumerate(names, 1):
        target_rows = np.flatnonzero(echoes.labels == name)
        axes = figure.add_subplot(rows, 3, index)
        axes.imshow(
            compute_magnitudes(echoes[target_rows[:: math.ceil(len(target_rows) / _MAX_PROFILES)]]) ** 0.5,
            aspect="auto",
        )
        axes.set(title=format_plot_title(name), yticks=())
    figure.supxlabel("range cell", size=10)
    figure.supylabel("echo index", size=10)
    return figure


def plot_test_features(runs: Mapping[str, Metrics], names: np.ndarray) -> Figure:
    """Plot a t-SNE projection of the test features of four runs, keyed by title."""
    from sklearn.manifold import TSNE

    figure = Figure(figsize=(9, 7), layout="constrained")
    for axes, (title, run) in zip(figure.subplots(2, 2).flat, runs.items(), strict=True):
        # t-SNE would scatter exact duplicates over the whole plot.
        distinct = np.sort(np.unique(np.c_[run["truth"], run["features"]], axis=0, return_index=True)[1])
        selected = distinct[:: math.ceil(len(distinct) / _MAX_TSNE_POINTS)]
        features, truth = run["features"][selected], run["truth"][selected]
        points = TSNE(perplexity=min(30, len(truth) / 3), init="random", random_state=0).fit_transform(
            features
        )
        handles = [axes.scatter(*points[truth == index].T, s=9) for index in range(len(names))]
        axes.set(title=title, xticks=(), yticks=())
    figure.legend(handles[:10], map(escape_matplotlib, names[:10]), loc="outside right upper", frameon=False)
    return figure
