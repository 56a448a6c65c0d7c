"""Running generated C code on this computer, to compare it with Python."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from radarshot.export.c.probes import Results
from radarshot.export.pipeline import Pipeline
from radarshot.recognition.support_set import wrap_array

# A program that reads echoes.bin and writes results.bin in its working directory.
DRIVER_PATH = Path(__file__).with_name("templates") / "driver.c"


def find_compiler() -> str | None:
    """Return the path of a C compiler for this computer, if there is one."""
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)


def run_source(source: str, echoes: np.ndarray, compiler: str) -> Results:
    """Compile `source` and return its results. Raises `CalledProcessError` if either step fails."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "model.c").write_text(source)
        echoes.astype(np.float32).tofile(directory / "echoes.bin")
        build = [compiler, "-std=c99", "-Os", "-include", "model.c", str(DRIVER_PATH), "-o", "driver", "-lm"]
        for command in (build, [str(directory / "driver")]):
            subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True)
        return read_results(directory / "results.bin", len(echoes))


def read_results(path: Path, echo_count: int) -> Results:
    """Read the output file of the driver."""
    rows = np.fromfile(path, np.float32).reshape(echo_count, -1)
    return Results(rows[:, 0].astype(int), rows[:, 2:], rows[:, 1])


def compute_python_results(pipeline: Pipeline, echoes: np.ndarray) -> Results:
    """Return the results of the recognizer itself for inputs in the exported layout."""
    values = echoes[..., 0] + 1j * echoes[..., 1] if pipeline.is_iq else echoes
    scores = pipeline.gallery.score(wrap_array(values, pipeline.gallery.support))
    class_indices = np.where(scores.novelty <= pipeline.threshold, scores.logits.argmax(1), -1)
    return Results(class_indices, np.exp(scores.logits), scores.novelty)
