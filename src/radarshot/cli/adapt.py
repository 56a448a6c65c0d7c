"""radarshot adapt"""

from pathlib import Path
from typing import Annotated, Any

import typer

from radarshot.cli.display import FalseRejection, Overwrite, list_input_paths, print_summary
from radarshot.cli.read_options import with_reading_options


@with_reading_options
def adapt(
    enrolled: Annotated[Path, typer.Argument(metavar="TARGETS", help="A file from `radarshot enroll`.")],
    data: Annotated[
        str,
        typer.Argument(metavar="DATA", help="Echoes of the new site, day or sensor. They need no labels."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="NEW", help="The file to write.")],
    false_rejection: FalseRejection = None,
    overwrite: Overwrite = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Adapt enrolled targets to a new site, day or sensor, or from simulation to measurement.

    With --background, the new recognizer subtracts that empty scene from raw echoes.
    """
    from radarshot.cli.outputs import check_nothing_is_lost
    from radarshot.io import load_with_pool, recipe
    from radarshot.persistence.atomic import check_output
    from radarshot.recognition.gallery_file import load_gallery, save_gallery

    check_output(
        output, enrolled, *list_input_paths(data, reading), file_type="recogniser", overwrite=overwrite
    )
    gallery = load_gallery(enrolled, false_rejection)
    gallery = gallery.adapt(load_with_pool(None, data, like=recipe(gallery.support), **reading)[1])
    assert gallery.adaptation is not None and gallery.guesses is not None
    if not overwrite:
        check_nothing_is_lost(output, [gallery.support, gallery.guesses.pool.echoes])
    save_gallery(gallery, output, overwrite=overwrite)
    rows = [*gallery.adaptation.to_rows(), *gallery.threshold.to_rows()]
    print_summary([*rows, ("Saved to", str(output))])
