"""Builds the report of a study: measured and published values, and a verdict on each claim."""

from typing import Any

import numpy as np

from radarshot.dsp.sampling import compute_angle_span
from radarshot.evaluation.grouping import describe_duplicates
from radarshot.evaluation.protocol import format_angle_span
from radarshot.methods import METHODS
from radarshot.report.figures import plot_confusion
from radarshot.report.html_report import Report, Section
from radarshot.report.model_plots import plot_graphs
from radarshot.report.resonance import plot_resonances
from radarshot.report.study_figures import (
    plot_mean_losses,
    plot_part,
    plot_profiles,
    plot_test_features,
)
from radarshot.studies import Findings
from radarshot.studies.hypothesis_tests import INCONCLUSIVE, MAX_ESTIMATED_SEED_COUNT, MIN_SEED_COUNT
from radarshot.studies.results import (
    CHANCE_MARGIN,
    MIN_LOSS_DECREASE,
    MIN_UPDATE_COUNT,
    estimate_mean,
)
from radarshot.studies.spec import Column, Part, list_target_names, split_base_novel
from radarshot.training.fingerprint import hash_echoes


def build_study_report(findings: Findings) -> Report:
    """Build the report: the claims, a section for each part, and the plots of models and data."""
    echoes, scale = findings.echoes, findings.scale
    protocol = {
        "paper": findings.study.name,
        "scale": findings.scale_name,
        "preset": findings.preset,
        "settings": findings.scale.get_settings(findings.preset),
        "episodes": scale.episodes,
        "seeds": findings.seeds,
        "targets": [str(name) for name in np.unique(np.asarray(echoes.labels))],
        "azimuth_span": compute_angle_span(echoes.azimuth),
        "elevation_span": compute_angle_span(echoes.elevation),
        "data_hash": hash_echoes(echoes)[:16],
    }
    sections = [_build_claims_section(findings)] if any(part.claims for part in findings.parts) else []
    sections += [_build_part_section(findings, part) for part in findings.parts]
    sections += [
        _build_training_section(findings),
        *_build_graph_sections(findings),
        *_build_feature_sections(findings),
        _build_departures_section(findings),
        _build_targets_section(findings),
    ]
    title = f"Reproducing {findings.study.name}"
    return Report(title, _describe_study(findings), sections, protocol, _list_cautions(findings))


def _describe_study(findings: Findings) -> str:
    echoes, seeds = findings.echoes, findings.seeds
    spans = [
        f"{angle} {format_angle_span(*span)}"
        if (span := compute_angle_span(getattr(echoes, angle)))
        else f"{angle} unknown"
        for angle in ("azimuth", "elevation")
    ]
    settings = ", ".join(
        f"{name} = {value}" for name, value in findings.scale.get_settings(findings.preset).items()
    )
    settings_note = (
        "Methods use their paper preset"
        if findings.preset
        else "Methods use radarshot's defaults unless a row says 'paper preset'"
    )
    return (
        f"{len(echoes):,} echoes of {len(list_target_names(echoes))} targets; {', '.join(spans)}. "
        f"{findings.study.protocol} Scale: {findings.scale_name} ({settings}; {findings.scale.episodes} "
        f"episodes). Seeds: {', '.join(map(str, seeds))}. ± is the 95% interval over "
        f"{'the seeds' if len(seeds) > 1 else 'the episodes or test echoes'}, and differences are paired. "
        f"{settings_note}, and the verdicts apply to those settings at this scale. "
        "Values in brackets are the paper's. They come from other data, which is not public."
    )


def _list_cautions(findings: Findings) -> list[str]:
    can_leak = not all(part.blocks_duplicates for part in findings.parts)
    cautions = describe_duplicates(findings.echoes) if can_leak else []
    if findings.echoes.groups is not None:
        cautions.append(
            "As in the papers, the groups are mixed, so a method can score by recognizing the recording. "
            "`radarshot evaluate` keeps them apart."
        )
    if len(findings.seeds) < MIN_SEED_COUNT:
        cautions.append(
            f"A verdict needs {MIN_SEED_COUNT} training seeds (repeats), not {len(findings.seeds)}."
        )
    steps, published = findings.scale.settings["steps"], findings.study.scales["paper"].settings["steps"]
    if steps < published:
        cautions.append(
            f"The paper preset's learning rates are meant for {published:,} updates, not {steps:,}."
        )
    return cautions


def _format_value(column: Column, mean: float, interval: float, sign: str = "") -> str:
    text = f"{column.factor * mean:{sign}.{column.digits}f}"
    return (
        f"{text} ± {column.factor * interval:.{column.digits}f}"
        if column.show_interval and not np.isnan(interval)
        else text
    )


def _build_claims_section(findings: Findings) -> Section:
    records, table = [], []
    claims = [(part, claim) for part in findings.parts for claim in part.claims]
    for part, claim in claims:
        outcome = findings.verdict(part, claim)
        column = next(column for column in part.columns if column.metric == outcome["figure"])
        column = Column(f"{column.title}, log ratio", column.metric, 1, 2) if claim.is_ratio else column
        difference = _format_value(
            column._replace(show_interval=True), outcome["difference"], outcome["interval"], "+"
        )
        if outcome["published_effect"] is not None:
            mark = "†" if outcome["published_effect"] == claim.default_effect else ""
            difference += f" [{_format_value(column, outcome['published_effect'], np.nan, '+')}{mark}]"
        reason = outcome["void"] or f"{outcome['higher']} − {outcome['lower']}, {column.title}: {difference}"
        if outcome["verdict"] == INCONCLUSIVE and len(findings.seeds) >= MIN_SEED_COUNT:
            count = outcome["required_seeds"]
            reason += f"; needs {f'about {count}' if count else f'over {MAX_ESTIMATED_SEED_COUNT:,}'} seeds"
        records.append(outcome | {"why": reason})
        table.append({"claim": claim.text, "verdict": outcome["verdict"], "why": reason})
    text = (
        "A claim held if the 95% interval of each of its paired differences is above 0, and failed if one is "
        "below 0 even after Bonferroni correction. It is smaller than published if a difference that is not "
        "above 0 is significantly below the paper's, which is in brackets. † marks an assumed effect, where "
        "the paper's text gives none. Each row shows the decisive comparison. "
        f"There is no verdict if both models are within {CHANCE_MARGIN:.0%} of the range from "
        f"chance to perfect accuracy, or if one took under {MIN_UPDATE_COUNT} updates "
        f"or its loss fell by under {MIN_LOSS_DECREASE:.0%}."
    )
    return Section("claims", "Claims", text, table, records)


def _build_part_section(findings: Findings, part: Part) -> Section:
    table, records = [], list[dict[str, Any]]()
    for row in part.rows:
        cells = {"": row.name}
        for column in part.columns:
            mean, interval = estimate_mean(findings.values(part, row.name, column.metric))
            paper = row.published.get(column.metric)
            published = "" if paper is None else f" [{paper:.{column.digits}f}]"
            cells[column.title] = _format_value(column, mean, interval) + published
            record = {"row": row.name, "figure": column.title, "mean": column.factor * mean}
            records.append(record | {"interval": column.factor * interval, "paper": paper})
        table.append(cells | _format_paired_difference(findings, part, row.name))
    in_percent = part.columns[0].factor == 100
    chance = findings.values(part, part.rows[0].name, "chance").mean() if in_percent else None
    return Section(part.name, part.title, part.note, table, records, plot_part(part, records, chance))


def _format_paired_difference(findings: Findings, part: Part, row: str) -> dict[str, str]:
    """Return the cell that compares `row` with the part's reference row in the first column's metric."""
    if not part.reference:
        return {}
    first = part.columns[0]
    values, reference = (findings.values(part, name, first.metric) for name in (row, part.reference))
    if part.relative_gain_title:
        column, gain = Column(part.relative_gain_title, first.metric), (reference - values) / reference
    else:
        column, gain = first._replace(title=f"{first.title} − {part.reference}"), values - reference
    return {column.title: "" if row == part.reference else _format_value(column, *estimate_mean(gain), "+")}


def _build_training_section(findings: Findings) -> Section:
    """Show model sizes and losses for the first part that compares methods, or else the first part."""
    part = next((part for part in findings.parts if part.custom_experiment), findings.parts[0])
    curves, records = {}, list[dict[str, Any]]()
    for row in part.rows:
        losses = findings.losses(part, row.name)
        if losses is not None and len(losses):
            curves[row.name] = losses
        count = int(findings.runs[part.name, row.name][0]["parameter_count"])
        records.append(
            {"row": row.name, "parameters": count, "updates": 0 if losses is None else len(losses)}
        )
    table = [
        {"": record["row"], "parameters": f"{record['parameters']:,}", "updates": str(record["updates"])}
        for record in records
    ]
    text = "The model sizes at this scale, and the training loss averaged over the seeds."
    return Section("training", "Training", text, table, records, plot_mean_losses(curves) if curves else None)


def _build_graph_sections(findings: Findings) -> list[Section]:
    run = next((runs[0] for runs in findings.runs.values() if "graph" in runs[0]), None)
    if run is None:
        return []
    text = "The normalized hybrid graph of the first seed's network, over one echo of a novel target."
    figure = plot_graphs({"": (run["graph_profile"], run["graph"])})
    return [Section("graph", "Learned graph", text, figure=figure)]


def _build_feature_sections(findings: Findings) -> list[Section]:
    part = next((part for part in findings.parts if part.name in ("table2", "table3")), None)
    if part is None:
        return []
    names = np.unique(np.asarray(findings.data[part.name].labels))
    runs = {row.name: findings.runs[part.name, row.name][0] for row in part.rows}
    confusion = plot_confusion({name: run["confusion"] for name, run in runs.items()}, names)
    return [
        Section("tsne", "Figure 9: t-SNE of the test features", figure=plot_test_features(runs, names)),
        Section("confusion", "Figure 10: confusion (%)", figure=confusion),
    ]


def _build_departures_section(findings: Findings) -> Section:
    texts = list(findings.study.departures)
    if not findings.preset:
        method = METHODS[findings.study.name]
        defaults, preset = method.Settings().model_dump(), method.presets["paper"]
        changed = [
            f"{name} = {defaults[name]} ({value})"
            for name, value in preset.items()
            if defaults[name] != value and name not in findings.scale.get_settings(findings.preset)
        ]
        texts.append(f"The defaults, with the paper's in brackets: {', '.join(changed)}.")
    return Section("departures", "Departures from the paper", table=[{"departure": text} for text in texts])


def _build_targets_section(findings: Findings) -> Section:
    roles: dict[tuple[str, str], int] = {}
    for part in findings.parts:
        echoes, unseen = findings.data[part.name], findings.study.base_novel_parts
        is_base_novel = unseen is None or part.name in unseen
        subsets = (
            dict(zip(("base", "novel"), split_base_novel(echoes), strict=True))
            if is_base_novel
            else {"both": echoes}
        )
        for role, subset in subsets.items():
            roles |= {
                (str(name), role): int(np.sum(subset.labels == name)) for name in list_target_names(subset)
            }
    records = [{"target": name, "role": role, "echoes": count} for (name, role), count in roles.items()]
    table = [{key: str(value) for key, value in record.items()} for record in records]
    text = "Base targets are used for training, and novel targets for testing."
    if findings.study.name == "mfcnet":
        heading, figure = "Figures 7 and 8: images and poles", plot_resonances(findings.echoes)
    else:
        heading, figure = "Figure 4: range profiles", plot_profiles(findings.echoes)
    return Section("targets", heading, text, table, records, figure)
