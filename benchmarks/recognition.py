"""Every domain through ONNX and the commands: python benchmarks/recognition.py [--million]"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from echo_types import iterate_echo_types
from timing import measure_median_seconds

import radarshot as rs

EXAMPLES, MANY, BATCH = 200, 2000, 128


def time_commands_and_onnx(name: str, echoes: rs.Echoes, directory: Path) -> None:
    def time_command(line: str) -> float:
        words = [sys.executable, "-m", "radarshot", *line.split(), "--overwrite"]
        return measure_median_seconds(
            partial(subprocess.run, words, cwd=directory, check=True, capture_output=True), 1, False
        )

    rs.save(echoes[:EXAMPLES], directory / "examples.h5")
    rs.save(echoes[EXAMPLES:], directory / "queries.h5")
    seconds = [
        time_command("enroll examples.h5 -o targets.safetensors"),
        time_command("identify targets.safetensors queries.h5 -o answers.csv"),
        time_command("export targets.safetensors -o targets.onnx"),
    ]
    runtime, values = onnxruntime.InferenceSession(directory / "targets.onnx"), echoes.values[:BATCH]
    values = np.stack([values.real, values.imag], -1) if np.iscomplexobj(values) else values
    each = [
        measure_median_seconds(partial(runtime.run, None, {"profiles": some.astype(np.float32)}), repeats)
        / len(some)
        for some, repeats in ((values[:1], 100), (values, 3))
    ]
    cells = [f"{one:.1f}" for one in seconds] + [f"{1e3 * one:.2f}" for one in each]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def from_a_large_file(values: np.ndarray, count: int, directory: Path) -> None:
    with (directory / "queries.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, values.shape[1])}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(count // len(values)):
            values.tofile(file)
    command = ["identify", "large.safetensors", "queries.npy", "-o", "answers.csv", "--overwrite"]
    start = time.perf_counter()
    # A child's peak counts what it was forked from, so a small process does the forking.
    watcher = (
        "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2].ru_maxrss)"
    )
    peak = subprocess.check_output(
        [sys.executable, "-c", watcher, sys.executable, "-m", "radarshot", *command], cwd=directory
    )
    seconds = time.perf_counter() - start
    with (directory / "answers.csv").open() as answers:
        assert sum(1 for _ in answers) == count + 1
    print(f"radarshot identify, {count:,} profiles: {seconds:.1f} s, {int(peak) / 1e3:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true", help="identify a file of 1 GB instead")
    million = parser.parse_args().million
    with tempfile.TemporaryDirectory() as directory:
        if million:
            profiles = next(iterate_echo_types(10_000))[1]
            rs.Recognizer().fit(profiles[:EXAMPLES]).save(Path(directory, "large.safetensors"))
            for count in (100_000, 1_000_000):
                from_a_large_file(profiles.values, count, Path(directory))
        else:
            print(f"| Echoes | `enroll` (s) | `identify` {MANY:,} (s) | `export` (s) ", end="")
            print(f"| ONNX, one (ms) | ONNX, each of {BATCH} (ms) |\n{'| --- ' * 6}|")
            for title, echoes in iterate_echo_types(EXAMPLES + MANY):
                time_commands_and_onnx(title, echoes, Path(directory))
