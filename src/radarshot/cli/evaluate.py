"""radarshot evaluate"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radarshot.cli.display import AsJson, Data, Overwrite, list_input_paths, print_evaluation, print_message
from radarshot.cli.read_options import with_reading_options
from radarshot.exceptions import InvalidParameterError

if TYPE_CHECKING:
    from radarshot.echoes import Echoes


def _build_option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@with_reading_options
def evaluate(
    data: Data,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="A method, a model file, or a directory with one file per seed; may be repeated.",
        ),
    ] = None,
    baseline: Annotated[
        str, typer.Option(metavar="MODEL", help="The reference of the paired differences, or none.")
    ] = "template",
    base: Annotated[
        str | None, typer.Option(metavar="DATA", help="Train the named methods on these targets first.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Training seeds per method, with --base.")] = 1,
    ways: Annotated[str, _build_option("N,...", "Enrolled targets per episode.")] = "3",
    shots: Annotated[
        str, _build_option("K,...|all", "Support echoes per target, or all of --support: a full split.")
    ] = "1,5,20",
    episodes: Annotated[int, _build_option("N", "Episodes for each number of ways and shots.")] = 600,
    queries: Annotated[int, _build_option("N", "The maximum number of queries per target.")] = 15,
    where: Annotated[
        list[str] | None, _build_option("FIELD=VALUE", "Filter the queries, such as elevation=15.")
    ] = None,
    support: Annotated[str | None, _build_option("DATA", "Sample the support from another set.")] = None,
    support_where: Annotated[
        list[str] | None, _build_option("FIELD=VALUE", "Filter the support, such as azimuth=0:60.")
    ] = None,
    keep_apart: Annotated[
        str, _build_option("groups|views|nothing", "The unit that never supplies both support and queries.")
    ] = "groups",
    aspect_gap: Annotated[
        float, _build_option("DEGREES", "The minimum angle between queries and support.")
    ] = 0,
    snr: Annotated[
        str, _build_option("DB,...", "The SNR of the queries, or a sweep such as none,10,0,-5.")
    ] = "none",
    support_snr: Annotated[str, _build_option("DB|same", "The SNR of the support.")] = "none",
    unknown: Annotated[bool, typer.Option("--unknown", help="Add a target that is not enrolled.")] = False,
    unknown_targets: Annotated[int | None, _build_option("N", "Add several such targets.")] = None,
    unlabeled: Annotated[
        int,
        _build_option(
            "N", "Add rows with a pool of N unlabeled echoes per target, and with suggested labels."
        ),
    ] = 0,
    adapt: Annotated[
        int,
        _build_option("N", "Add rows that adapt to the queries' group with N unlabeled echoes per target."),
    ] = 0,
    track_length: Annotated[int, _build_option("N", "Fuse N echoes of one target into each query.")] = 1,
    incremental: Annotated[
        bool, typer.Option("--incremental", help="Read --ways as sessions, each of which adds targets.")
    ] = False,
    calibrate: Annotated[
        bool, typer.Option(help="Calibrate the probabilities. Slow methods run faster without.")
    ] = True,
    seed: Annotated[int, _build_option("S", "Seeds the episodes, the noise and any training.")] = 0,
    report: Annotated[Path | None, typer.Option(metavar="R.html", help="Write an HTML report.")] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Compare models with a baseline, on the same random episodes."""
    from radarshot.evaluation import evaluate
    from radarshot.io import load_all
    from radarshot.report.figure_output import check_report_path

    if report:
        inputs = *list_input_paths(data, reading), support, base, baseline, *(models or ())
        check_report_path(report, *inputs, overwrite=overwrite)
    if unknown and unknown_targets == 0:
        raise InvalidParameterError("--unknown conflicts with --unknown-targets 0. Give only one of them.")
    options: dict[str, Any] = {
        "ways": _parse_list("--ways", ways, int, "2,5"),
        "shots": shots if shots == "all" else _parse_list("--shots", shots, int, "1,5,20"),
        "snr": _parse_list("--snr", snr, _parse_snr, "none,10,0"),
        "support_snr": _parse_support_snr(support_snr),
        "unknown": unknown_targets or int(unknown),
        "baseline": None if baseline == "none" else baseline,
        "keep_apart": keep_apart,
    }
    echoes, support_echoes, base_echoes = load_all([data, support, base], **reading)
    novel, examples = _select_queries_and_support(echoes, where, support_echoes, support_where)
    evaluation = evaluate(
        novel,
        models or (),
        episodes=episodes,
        seed=seed,
        queries=queries,
        support=examples,
        aspect_gap=aspect_gap,
        base=base_echoes,
        seeds=seeds,
        calibrate=calibrate,
        unlabeled=unlabeled,
        adapt=adapt,
        track_length=track_length,
        incremental=incremental,
        **options,
    )
    if as_json:
        print(json.dumps(evaluation.to_dict()))
    else:
        print_evaluation(evaluation)
    if report:
        from radarshot.report.evaluation import save_report

        save_report(evaluation, report, f"Evaluation on {Path(data).name}", overwrite=overwrite)
        print_message(f"Saved the report to {report}.")


def _select_queries_and_support(
    echoes: Echoes, where: list[str] | None, support_echoes: Echoes | None, support_where: list[str] | None
) -> tuple[Echoes, Echoes | None]:
    """Apply the filters. The support is None if it is to be sampled from the query set."""
    from radarshot.cli.filters import select_echoes

    queries = echoes[select_echoes(echoes, where, "--where")] if where else echoes
    if not support_where:
        return queries, support_echoes
    source = echoes if support_echoes is None else support_echoes
    is_support = select_echoes(source, support_where, "--support-where")
    if support_echoes is None and not where:
        if is_support.all():
            raise InvalidParameterError("--support-where matches every echo, which leaves no queries.")
        queries = echoes[~is_support]
    return queries, source[is_support]


def _parse_snr(text: str) -> float | None:
    return None if text == "none" else float(text)


def _parse_support_snr(text: str) -> float | str | None:
    try:
        return text if text == "same" else _parse_snr(text)
    except ValueError:
        raise InvalidParameterError(f"--support-snr takes one level in dB, or same, not {text!r}.") from None


def _parse_list(option: str, text: str, convert: Callable[[str], Any], example: str) -> list[Any]:
    try:
        return [convert(part.strip()) for part in text.split(",")]
    except ValueError:
        raise InvalidParameterError(
            f"{option} takes numbers separated by commas, such as {example}, not {text!r}."
        ) from None
