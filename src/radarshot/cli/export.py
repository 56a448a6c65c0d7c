"""radarshot export"""

from pathlib import Path
from typing import Annotated

import typer

from radarshot.cli.display import FalseRejection, Overwrite, print_message


def export(
    enrolled: Annotated[Path, typer.Argument(metavar="TARGETS", help="A file from `radarshot enroll`.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", metavar="FILE", help="FILE.onnx, or FILE.c for C99 source and FILE.h."
        ),
    ],
    false_rejection: FalseRejection = None,
    numeric: Annotated[
        bool, typer.Option("--numeric", help="ONNX: only float32 outputs and class indices, as OpenCV needs.")
    ] = False,
    batch_size: Annotated[
        int | None, typer.Option(help="ONNX: a fixed number of echoes per call. By default it is dynamic.")
    ] = None,
    pulse_count: Annotated[
        int | None, typer.Option(help="Clips: the slow-time length. By default the examples' median.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write enrolled targets as an ONNX file or as C code, from raw echoes to decisions."""
    from radarshot.export import check_export_paths, export_gallery
    from radarshot.recognition.gallery_file import load_gallery

    header_path = check_export_paths(output, enrolled, overwrite=overwrite)
    print_message("Exporting...")
    gallery = load_gallery(enrolled, false_rejection)
    report = export_gallery(gallery, output, numeric, batch_size, pulse_count, overwrite)
    if report is None:
        print_message(f"Saved the recognizer to {output}.")
        return
    flash_bytes, ram_bytes, multiply_add_count = report.footprint
    print_message(f"Flash: about {flash_bytes / 1000:,.0f} kB on a Cortex-M4")
    print_message(f"RAM: about {ram_bytes / 1000:,.0f} kB, without the echo")
    print_message(f"Multiply-adds: {multiply_add_count:,} per echo")
    if report.checked_count:
        print_message(
            f"Same decision as Python on {report.equal_count} of {report.checked_count} test echoes."
        )
    else:
        print_message("Not checked against Python: that needs a working C compiler (cc, gcc or clang).")
    print_message(f"Saved the recognizer to {output} and {header_path}.")
