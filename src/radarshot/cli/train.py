"""radarshot train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from radarshot.cli.display import Data, Overwrite, list_input_paths, print_message
from radarshot.cli.read_options import with_reading_options
from radarshot.exceptions import InvalidParameterError

_METHODS = (
    "matcher, hrrpgraphnet++, mfcnet, maml, maml++, anil, meta-sgd, protonet, hrrpgraphnet, cnn, lstm, "
    "gcn, gat, supervised, pca-svm, template, or one that another package installs."
)


@with_reading_options
def train(
    data: Data,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, typer.Option(metavar="NAME", help=_METHODS)] = "matcher",
    steps: Annotated[int | None, typer.Option(metavar="N", help="Optimizer updates.")] = None,
    cells: Annotated[
        int | None, typer.Option(metavar="N", help="Range cells of the network's input.")
    ] = None,
    ways: Annotated[int | None, typer.Option(metavar="N", help="Classes per training episode.")] = None,
    shots: Annotated[int | None, typer.Option(metavar="K", help="Examples per class in an episode.")] = None,
    seed: Annotated[int, typer.Option(metavar="S")] = 0,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="A named group of settings, such as paper.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting of the method.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="cpu or cuda; by default a GPU if there is one.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Train a model on base targets, to recognize other targets. An interrupted run resumes when repeated."""
    from radarshot.io import load
    from radarshot.persistence.atomic import check_output

    check_output(output, *list_input_paths(data, reading), file_type="model", overwrite=overwrite)
    flags = {"steps": steps, "cells": cells, "ways": ways, "shots": shots, "seed": seed}
    from radarshot.methods import factory

    overrides = {name: value for name, value in flags.items() if value is not None}
    overrides |= factory.parse_settings(settings or ())
    if reserved := overrides.keys() & {"base", "method", "preset", "device", "checkpoint"}:
        raise InvalidParameterError(f"--set {reserved.pop()} is not a setting of a method. See --help.")
    base = load(data, **reading)
    checkpoint = output.with_name(f".{output.name}.checkpoint")
    model = factory.train(base, method, preset=preset, device=device, checkpoint=checkpoint, **overrides)
    if factory.is_first_process():
        model.save(output, overwrite=overwrite)
        checkpoint.unlink(missing_ok=True)
        print_message(f"Saved the {method} model to {output}.")
