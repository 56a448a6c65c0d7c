"""radarshot reproduce"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from radarshot.cli.display import AsJson, Cluster, Overwrite, list_input_paths, print_message, print_table
from radarshot.cli.read_options import with_reading_options
from radarshot.exceptions import InvalidParameterError, OutputExistsError


@with_reading_options
def reproduce(
    paper: Annotated[str, typer.Argument(metavar="hrrpgraphnet++|mfcnet", help="The paper to reproduce.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The output directory.")],
    scale: Annotated[
        str,
        typer.Option(
            metavar="quick|medium|paper", help="medium has the published update counts; paper needs a GPU."
        ),
    ] = "quick",
    data: Annotated[
        str | None, typer.Option("--data", metavar="DATA", help="Echoes that replace the simulated ones.")
    ] = None,
    parts: Annotated[
        list[str] | None, typer.Option("--part", metavar="NAME", help="Run only this part; may be repeated.")
    ] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Training seeds; a verdict needs 3.")] = 3,
    first_seed: Annotated[int, typer.Option(metavar="N", help="The lowest training seed.")] = 0,
    preset: Annotated[
        str | None, typer.Option(metavar="paper", help="Use the published settings, not the defaults.")
    ] = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            metavar="NAME[:SETTINGS]",
            help="Add a row, such as maml:backbone=mine; may be repeated.",
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Training updates per run.")] = None,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="Test episodes per run.")] = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Run a paper's experiments, and test its claims. Repeat the command to resume an interrupted study."""
    from radarshot.arrays import require_torch

    require_torch("Reproducing a paper")
    from radarshot import jobs, studies
    from radarshot.io import load
    from radarshot.report.figure_output import check_report_path
    from radarshot.report.html_report import write_report
    from radarshot.report.study import build_study_report

    page = output / "report.html"
    if data and output.resolve().is_relative_to(Path(data).resolve()):
        raise InvalidParameterError(
            f"--output {output} is inside the input {data}. Choose another directory."
        )
    if output.is_file():
        raise OutputExistsError(f"--output {output} is a file. Expected a directory.")
    if output.exists():
        check_report_path(page, *list_input_paths(data, reading), overwrite=overwrite)
    echoes = None if data is None else load(data, **reading)
    with jobs.cluster(cluster):
        findings = studies.reproduce(
            paper,
            output,
            scale,
            data=echoes,
            parts=parts or (),
            repeats=repeats,
            preset=preset,
            methods=methods or (),
            steps=steps,
            episodes=episodes,
            first_seed=first_seed,
        )
    report = build_study_report(findings)
    write_report(report, page, overwrite)
    if as_json:
        print(json.dumps(report.to_dict()))
    else:
        for section in report.sections:
            if section.table and section.name not in ("departures", "targets"):
                print(f"\n{section.heading}")
                print_table(section.table)
    for text in (report.summary, *report.cautions, f"Saved the report to {page}."):
        print_message(text)
