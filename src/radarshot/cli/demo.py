"""radarshot demo"""

from pathlib import Path
from typing import Annotated

import typer

from radarshot.cli.display import Overwrite, print_evaluation, print_message


def demo(
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The output directory.")
    ] = Path("radarshot-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Simulate targets, enroll and identify them, and write a report. It needs no input."""
    print_message("Simulating, enrolling and identifying...")
    from radarshot.demo import (
        GESTURE_COUNT,
        GESTURE_SHOTS,
        KNOWN_COUNT,
        POOL_SIZE,
        SHOTS,
        UNKNOWN_COUNT,
        run_demo,
    )

    result = run_demo(output, overwrite)
    print(f"Enrolled {KNOWN_COUNT} simulated targets from {SHOTS} range profiles each.")
    print(f"Identified {result.accuracy:.0%} of their other echoes correctly.")
    print(f"Rejected {result.rejection_rate:.0%} of the echoes of {UNKNOWN_COUNT} other targets as unknown.")
    labeled, pooled, suggested = (
        row["accuracy"] for row in result.pool_evaluation.rows() if row["shots"] == 2
    )
    print(
        f"Accuracy with 3 targets × 2 labels: {labeled:.0%}; with {POOL_SIZE} unlabeled echoes per target: "
        f"{pooled:.0%}; with the 6 labels suggested: {suggested:.0%}."
    )
    print(
        f"Accuracy on {GESTURE_COUNT} hand gestures from {GESTURE_SHOTS} clips each: "
        f"{result.gesture_accuracy:.0%}.\n"
    )
    print_evaluation(result.evaluation)
    print_message(f"Open {output / 'report.html'}, or try:")
    print_message(f"  radarshot identify {output / 'targets.safetensors'} {output / 'queries.h5'}")
