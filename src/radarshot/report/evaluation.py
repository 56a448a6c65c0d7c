"""Builds the report of an evaluation."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from radarshot.evaluation import Evaluation
from radarshot.evaluation.episode_runner import ROW_SUFFIXES
from radarshot.evaluation.results import Result
from radarshot.exceptions import InvalidParameterError
from radarshot.methods import Model
from radarshot.persistence.atomic import PathLike
from radarshot.report.escaping import format_condition
from radarshot.report.figure_output import check_report_path
from radarshot.report.figures import plot_accuracy, plot_confusion, plot_open_set_curves
from radarshot.report.html_report import Report, Section, write_report
from radarshot.report.model_plots import plot_embeddings, plot_graphs, plot_losses, subsample_for_tsne
from radarshot.report.semi_supervised import build_pool_section
from radarshot.report.tables import (
    build_results_table,
    build_shots_table,
    describe_protocol,
    format_shots_latex,
)


def save_report(
    evaluation: Evaluation, path: PathLike, title: str = "Evaluation", *, overwrite: bool = False
) -> None:
    """Write an evaluation as a self-contained HTML page.

    The directory `NAME-files` beside it gets the tables as CSV, JSON and LaTeX, and the plots as SVG.

    Args:
        evaluation: The result of `evaluate`.
        path: The page to write, `NAME.html`. An earlier report is replaced.
        title: The heading of the page.
        overwrite: Replace an existing file even if it is not a report.

    Raises:
        InvalidParameterError: `evaluation` is not an `Evaluation`.
        OutputExistsError: The page or its directory would replace other files.

    Example:
        >>> import radarshot as rs
        >>> evaluation = rs.evaluate(rs.simulate.point_targets(4, 20), shots=5, episodes=10)
        >>> rs.save_report(evaluation, "report.html")  # doctest: +SKIP
    """
    if not isinstance(evaluation, Evaluation):
        raise InvalidParameterError(
            f"`evaluation` must be the result of radarshot.evaluate, not {type(evaluation).__name__}."
        )
    check_report_path(path, overwrite=overwrite)
    write_report(build_evaluation_report(evaluation, title), path, overwrite)


def build_evaluation_report(evaluation: Evaluation, title: str, *extra_sections: Section) -> Report:
    """Per-target results use the median shots, the first SNR, and the first ways or the last session."""
    protocol = evaluation.protocol
    first = evaluation.results[0]
    ways = evaluation.results[-1].ways if protocol.incremental else first.ways
    counts = sorted({result.shots for result in evaluation.results})
    shots = counts[len(counts) // 2]
    selected = [evaluation.result(model, shots, first.snr, ways) for model in evaluation.models]
    condition = f"{ways}-way {format_condition('shots', shots)}"
    if protocol.snr != [None]:
        condition += f", {format_condition('snr', first.snr)}"
    sections = [
        Section(
            "methods",
            "Accuracy",
            table=build_shots_table(evaluation),
            figure=plot_accuracy(evaluation),
            latex=format_shots_latex(evaluation),
        ),
        Section("accuracy", "All metrics", table=build_results_table(evaluation), records=evaluation.rows()),
        *([build_pool_section(evaluation)] if protocol.unlabeled else []),
        *([_build_open_set_section(selected, condition)] if protocol.unknown else []),
        _build_recall_section(selected, protocol.targets, condition),
        *_iterate_model_sections(evaluation),
        *extra_sections,
    ]
    return Report(title, describe_protocol(evaluation), sections, asdict(protocol), protocol.cautions)


def _build_open_set_section(results: list[Result], condition: str) -> Section:
    records = []
    for result in results:
        curves = result.compute_curves()
        for point in np.column_stack(list(curves.values())).tolist():
            records.append({"model": result.model} | dict(zip(curves, point, strict=True)))
    text = "Each curve sweeps the novelty threshold, and is the mean over episodes."
    return Section(
        "unknowns", f"Unknown targets at {condition}", text, (), records, plot_open_set_curves(results)
    )


def _build_recall_section(results: list[Result], names: list[str], condition: str) -> Section:
    counts = {result.model: result.compute_confusion(len(names)) for result in results}
    with np.errstate(invalid="ignore"):  # The recall of a target that no episode enrolled is NaN.
        recall = {f"{model} recall": matrix.diagonal() / matrix.sum(1) for model, matrix in counts.items()}
    records, table = [], []
    for row, name in enumerate(names):
        recalls = {key: float(values[row]) for key, values in recall.items()}
        records.append({"target": name} | recalls)
        texts = {key: "" if np.isnan(value) else f"{100 * value:.1f}" for key, value in recalls.items()}
        table.append({"target": name} | texts)
    heading = f"Recall per target at {condition} (%)"
    return Section("targets", heading, "", table, records, plot_confusion(counts, names))


def _iterate_model_sections(evaluation: Evaluation) -> Iterator[Section]:
    """Yield the embeddings and graphs of the first training seed, and the losses of all seeds."""
    sample = subsample_for_tsne(evaluation.echoes)
    labels = np.asarray(sample.labels)
    pooled = {name + suffix for name in evaluation.models for suffix in ROW_SUFFIXES.values() if suffix}
    supervised = {name: runs for name, runs in evaluation.models.items() if name not in pooled}
    models = {name: runs[0] for name, runs in supervised.items()}

    # The default embedding is the same for every method, so it is plotted once.
    embeddings = {"preprocessed echoes": Model.embed(next(iter(models.values())), sample)}
    embeddings |= {
        name: model.embed(sample) for name, model in models.items() if type(model).embed is not Model.embed
    }
    text = (
        f"t-SNE of {len(sample)} echoes, before enrollment. Nearby points have similar embeddings; "
        "distances between clusters are not meaningful."
    )
    yield Section("embeddings", "Embeddings", text, figure=plot_embeddings(embeddings, labels))

    if graphs := {name: model.graph(sample) for name, model in models.items() if hasattr(model, "graph")}:
        text = f"The weight of every edge between the range cells of one echo of {labels[0]}."
        yield Section("graphs", "Learned graph", text, figure=plot_graphs(graphs))
    if trained := {name: runs for name, runs in supervised.items() if runs[0].losses}:
        yield Section("losses", "Training", "One curve per training seed.", figure=plot_losses(trained))
