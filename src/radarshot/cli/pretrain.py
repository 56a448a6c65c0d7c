"""radarshot pretrain"""

from pathlib import Path
from typing import Annotated

import typer

from radarshot.cli.display import Overwrite, print_message
from radarshot.exceptions import InvalidParameterError


def pretrain(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    resonance: Annotated[bool, typer.Option("--resonance", help="Train for wideband sweeps.")] = False,
    motion: Annotated[bool, typer.Option("--motion", help="Train the encoder for clips.")] = False,
    steps: Annotated[int | None, typer.Option(metavar="N", min=0, help="Optimizer steps per stage.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", min=0)] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Pretrain the matcher from random weights on simulation. Repeat an interrupted command to resume it."""
    import shutil

    from radarshot.arrays import require_torch
    from radarshot.persistence.atomic import check_output

    if motion and resonance:
        raise InvalidParameterError("--motion and --resonance train different weights. Choose one.")
    require_torch("Pretraining")
    check_output(output, file_type="model", overwrite=overwrite)
    from radarshot.methods.matcher.motion_pretraining import pretrain_motion
    from radarshot.methods.matcher.pretraining import pretrain

    work_directory = output.with_name(f".{output.name}.work")
    if motion:
        model = pretrain_motion(steps, seed, work_directory)
    else:
        model = pretrain("resonance" if resonance else "profiles", steps, seed, work_directory)
    model.save(output, overwrite=overwrite)
    shutil.rmtree(work_directory)
    print_message(f"Saved the weights to {output}.")
