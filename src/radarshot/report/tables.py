"""Formats an evaluation as tables and text, for the terminal, HTML and LaTeX."""

import math
from typing import Any

from radarshot.evaluation import Evaluation
from radarshot.report.escaping import escape_latex, format_condition, format_latex_row

_OPEN_SET_TITLES = {
    "auroc": "AUROC",
    "oscr": "OSCR",
    "known_rejected": "known rejected",
    "unknown_rejected": "unknown rejected",
}


def build_results_table(evaluation: Evaluation) -> list[dict[str, str]]:
    """Format every metric as a percentage, with ± for the half-width of its 95% interval."""
    table = []
    for row in evaluation.rows():
        cells = {"model": row["model"]} | _format_conditions(evaluation, row) | {"shots": str(row["shots"])}
        cells["accuracy"] = _format_percent(row["accuracy"], row["interval"])
        if "initial_accuracy" in row:
            cells["initial targets"] = _format_percent(row["initial_accuracy"])
        cells["macro F1"] = _format_percent(row["macro_f1"])
        if evaluation.baseline is not None:
            gain = _format_percent(row["gain"], row["gain_interval"], "+")
            cells[f"over {evaluation.baseline}"] = "" if row["model"] == evaluation.baseline else gain
        cells["ECE"] = _format_percent(row["calibration_error"])
        if "seeds" in row:
            cells["seeds"] = str(row["seeds"])
        table.append(
            cells
            | {title: _format_percent(row[key]) for key, title in _OPEN_SET_TITLES.items() if key in row}
        )
    return table


def describe_protocol(evaluation: Evaluation) -> str:
    """Return the caption of the results table."""
    paired = "" if evaluation.baseline is None else "; differences are paired"
    return (
        f"{evaluation.protocol} Values are percentages, ± their 95% interval over "
        f"{_describe_sampling(evaluation)} of these targets{paired}. "
        "ECE is the expected calibration error."
    )


def build_shots_table(evaluation: Evaluation) -> list[dict[str, str]]:
    """Format accuracy as methods × shots, in one block for each number of ways and SNR."""
    table = []
    for block in _group_rows(evaluation):
        for model, rows in block.items():
            parameters = _format_count(evaluation.models[model][0].parameter_count)
            cells = {"method": model} | _format_conditions(evaluation, rows[0]) | {"parameters": parameters}
            table.append(
                cells
                | {_format_heading(row): _format_percent(row["accuracy"], row["interval"]) for row in rows}
            )
    return table


def format_shots_latex(evaluation: Evaluation) -> str:
    """Format that table as a LaTeX float with a caption. It uses booktabs rules if they are defined."""
    blocks = _group_rows(evaluation)
    shots = [_format_heading(row) for row in next(iter(blocks[0].values()))]
    caption = (
        f"Accuracy (%), ± its 95% interval over {_describe_sampling(evaluation)}. The best means are bold. "
        f"{evaluation.protocol} {' '.join(evaluation.protocol.cautions)}"
    )
    lines = [
        r"\begin{table}",
        *(rf"\providecommand{{\{rule}rule}}{{\hline}}" for rule in ("top", "mid", "bottom")),
        r"\centering",
        r"\setlength{\belowcaptionskip}{6pt}",
        rf"\caption{{{escape_latex(caption.strip())}}}",
        rf"\begin{{tabular}}{{lr{'c' * len(shots)}}}",
        r"\toprule",
        format_latex_row("Method", "Parameters", *shots),
    ]
    for block in blocks:
        lines.append(r"\midrule")
        first = next(iter(block.values()))[0]
        if len(blocks) > 1:
            keys = ("ways",) if evaluation.protocol.snr == [None] else ("ways", "snr")
            title = ", ".join(format_condition(key, first[key]) for key in keys)
            lines.append(rf"\multicolumn{{{len(shots) + 2}}}{{l}}{{\textit{{{escape_latex(title)}}}}} \\")
        best = [max(_round_accuracy(row) for row in column) for column in zip(*block.values(), strict=True)]
        for model, rows in block.items():
            parameters = _format_count(evaluation.models[model][0].parameter_count)
            cells = (
                _format_latex_cell(row, _round_accuracy(row) == top)
                for row, top in zip(rows, best, strict=True)
            )
            lines.append(format_latex_row(escape_latex(model), parameters or "--", *cells))
        lines.append(format_latex_row("Chance", "", *[_format_percent(1 / first["ways"])] * len(shots)))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _group_rows(evaluation: Evaluation) -> list[dict[str, list[dict[str, Any]]]]:
    """Return each model's rows, for each number of ways and SNR."""
    blocks: dict[tuple[int, float | None], dict[str, list[dict[str, Any]]]] = {}
    for row in evaluation.rows():
        blocks.setdefault((row["ways"], row["snr"]), {}).setdefault(row["model"], []).append(row)
    return list(blocks.values())


def _format_conditions(evaluation: Evaluation, row: dict[str, Any]) -> dict[str, str]:
    """Return cells for the conditions that the protocol's description does not determine."""
    cells = {"ways": str(row["ways"])} if isinstance(evaluation.protocol.ways, list) else {}
    if evaluation.protocol.snr != [None]:
        cells["SNR"] = "none" if row["snr"] is None else f"{row['snr']:g} dB"
    return cells


def _describe_sampling(evaluation: Evaluation) -> str:
    seeds = sorted({len(runs) for runs in evaluation.models.values()} - {1})
    unit = "queries" if evaluation.protocol.full_split else "episodes"
    return f"{' or '.join(map(str, seeds))} training seeds and the {unit}" if seeds else unit


def _format_heading(row: dict[str, Any]) -> str:
    return format_condition("shots", row["shots"])


def _round_accuracy(row: dict[str, Any]) -> float:
    return round(100 * row["accuracy"], 1)


def _format_percent(fraction: float, interval: float = math.nan, sign: str = "") -> str:
    text = f"{100 * fraction:{sign}.1f}"
    return text if math.isnan(interval) else f"{text} ± {100 * interval:.1f}"


def _format_count(parameters: int) -> str:
    return f"{parameters:,}" if parameters else ""


def _format_latex_cell(row: dict[str, Any], bold: bool) -> str:
    mean, sign, interval = _format_percent(row["accuracy"], row["interval"]).partition(" ± ")
    return (rf"\textbf{{{mean}}}" if bold else mean) + escape_latex(sign) + interval
