"""The report section on semi-supervised episodes."""

from typing import Any

import numpy as np

from radarshot.evaluation import Evaluation
from radarshot.evaluation.semi_supervised import MODE_SUFFIXES
from radarshot.report.escaping import escape_matplotlib
from radarshot.report.figures import add_legend, create_grid, get_line_style
from radarshot.report.html_report import Section

_LEGEND = ("random labels, no pool", "random labels, with pool", "suggested labels, with pool")


def build_pool_section(evaluation: Evaluation) -> Section:
    """Plot accuracy against the number of labels, at the first number of ways and the first SNR."""
    first = evaluation.results[0]
    rows = [row for row in evaluation.rows() if (row["ways"], row["snr"]) == (first.ways, first.snr)]
    rows.sort(key=lambda row: row["shots"])
    models = [name for name in evaluation.models if name + MODE_SUFFIXES["pool"] in evaluation.models]
    figure, grid = create_grid(len(models), (5 if len(models) == 1 else 3.4, 3.3))
    records = []
    for axes, model in zip(grid, models, strict=True):
        lines: list[Any] = []
        for index, (mode, suffix) in enumerate(MODE_SUFFIXES.items()):
            mode_rows = [row for row in rows if row["model"] == model + suffix]
            label_counts = [row["ways"] * row["shots"] for row in mode_rows]
            accuracy, interval = np.array([(row["accuracy"], row["interval"]) for row in mode_rows]).T
            # Lines often coincide, so each has smaller markers than the one beneath it.
            style: dict[str, Any] = get_line_style(index) | {"markersize": 10 - 3 * index, "capsize": 3}
            lines.append(axes.errorbar(label_counts, 100 * accuracy, 100 * interval, **style))
            records += [
                {"model": model, "use": mode, "labels": count}
                | {key: row[key] for key in ("accuracy", "interval")}
                for count, row in zip(label_counts, mode_rows, strict=True)
            ]
        axes.set(xscale="log", xlabel=f"labels for {first.ways} targets", title=escape_matplotlib(model))
        axes.set_xticks(label_counts, map(str, label_counts))
        axes.minorticks_off()
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom, min(top, 100 + 0.04 * (100 - bottom)))
        axes.grid(alpha=0.3)
    grid[0].set_ylabel("accuracy (%)")
    add_legend(figure, lines, _LEGEND)
    text = (
        f"{evaluation.protocol.episodes} episodes, with a pool of up to {evaluation.protocol.unlabeled:,} "
        "echoes per target. Random labels are divided equally among the targets. Suggestions do not use "
        "the labels, so a target that they miss is never predicted."
    )
    # The section name is a documented file name, so it keeps its spelling.
    return Section("unlabelled", "Gain from unlabeled echoes", text, records=records, figure=figure)
