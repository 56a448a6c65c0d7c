"""Plots of models: embeddings, learned graphs and training curves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from radarshot.echoes import Echoes
from radarshot.methods import Model
from radarshot.report.escaping import format_plot_title
from radarshot.report.figures import add_legend, create_grid, get_line_style

_MAX_TSNE_ECHOES, _MAX_TSNE_TARGETS = 300, 20
_TSNE_STEPS = 400
_MAX_LOSS_POINTS = 100
_MIN_RELATIVE_EDGE_WEIGHT = 1e-3


def subsample_for_tsne(echoes: Echoes) -> Echoes:
    """Return evenly spaced echoes of each of the first targets, few enough for a fast, legible t-SNE."""
    labels = np.asarray(echoes.labels)
    names = np.unique(labels)[:_MAX_TSNE_TARGETS]
    per_target = _MAX_TSNE_ECHOES // len(names)
    by_target = (np.flatnonzero(labels == name) for name in names)
    return echoes[np.concatenate([rows[:: math.ceil(len(rows) / per_target)] for rows in by_target])]


def plot_embeddings(embeddings: Mapping[str, np.ndarray], labels: np.ndarray) -> Figure:
    """Plot a t-SNE projection of each array (echo_count, feature_count), keyed by title."""
    from sklearn.manifold import TSNE

    figure, grid = create_grid(len(embeddings), (3.1, 3.2))
    names, perplexity = np.unique(labels), min(30, (len(labels) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=_TSNE_STEPS, init="random", random_state=0)
    for axes, (title, features) in zip(grid, embeddings.items(), strict=True):
        x, y = tsne.fit_transform(features).T
        handles = [
            axes.scatter(
                x[labels == name], y[labels == name], s=14, linewidths=0, alpha=0.8, **get_line_style(index)
            )
            for index, name in enumerate(names)
        ]
        axes.set(title=format_plot_title(title), xticks=(), yticks=())
    add_legend(figure, handles, names)
    return figure


def plot_graphs(graphs: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Plot each profile (cell_count,) above its adjacency matrix (cell_count, cell_count), keyed by title."""
    figure = Figure(figsize=(4.4 * len(graphs), 5), layout="constrained")
    grid = figure.subplots(2, len(graphs), sharex="col", height_ratios=(1, 3), squeeze=False)
    for (profile_axes, graph_axes), (title, (profile, adjacency)) in zip(grid.T, graphs.items(), strict=True):
        profile_axes.plot(profile, color="black", linewidth=1)
        profile_axes.set(title=format_plot_title(title), ylabel="magnitude", yticks=())
        # The scale is logarithmic, as the static edges between adjacent cells would hide the learned ones.
        weights = adjacency.clip(_MIN_RELATIVE_EDGE_WEIGHT * adjacency.max())
        image = graph_axes.imshow(weights, cmap="magma", norm="log", aspect="auto", interpolation="none")
        graph_axes.set(xlabel="from cell", ylabel="to cell")
        figure.colorbar(image, ax=graph_axes, location="bottom", label="edge weight")
    return figure


def plot_losses(models: Mapping[str, Sequence[Model]]) -> Figure:
    """Plot a training curve per seed, in one subplot per method, as their losses are not comparable."""
    figure, grid = create_grid(len(models), (3.3, 2.7))
    for axes, (name, runs) in zip(grid, models.items(), strict=True):
        for losses in (np.array(model.losses) for model in runs if model.losses):
            windows = np.array_split(np.arange(len(losses)), min(len(losses), _MAX_LOSS_POINTS))
            steps, means = zip(*((rows.mean() + 1, losses[rows].mean()) for rows in windows), strict=True)
            axes.plot(steps, means, linewidth=1.2, marker="." if len(steps) == 1 else "")
        axes.set(title=format_plot_title(name), xlabel="step", ylabel="training loss")
        axes.locator_params("x", integer=True, nbins=5)
        axes.grid(alpha=0.3)
    return figure
