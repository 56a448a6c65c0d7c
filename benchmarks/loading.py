"""Measure the loading time, its growth with the echo count, and the peak memory of `load_batches`.

Run `python benchmarks/loading.py`. With `--million` it also writes and streams a 4 GB file.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.io import savemat

import radarshot as rs

CELL_COUNT = 1000
CLASS_COUNT = 12
# A tenth of the arrays is still larger than a processor cache.
ECHO_COUNTS = {"mat directory": 14_412, "csv": 5_000, "npz": 100_000, "h5": 100_000}

STREAMING_SCRIPT = """
import resource, sys
from radarshot.io import load_batches
count = sum(map(len, load_batches(sys.argv[1])))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"load_batches: {count:,} echoes in {peak / 1e6:.0f} MB")
"""


def generate_profiles(count: int) -> np.ndarray:
    values = np.random.default_rng(count).random((count, CELL_COUNT), np.float32)
    values[:, 400:600] *= 30
    return values


def write_data(form: str, count: int, directory: Path) -> Path:
    values, labels = generate_profiles(count), np.char.add("A", (np.arange(count) % CLASS_COUNT).astype(str))
    path = directory / f"{count}.{form}"
    if form == "mat directory":
        path.mkdir()
        for row, (label, echo) in enumerate(zip(labels, values.astype(float), strict=True)):
            name = f"{label}_hrrp_theta_75.0_phi_{row // CLASS_COUNT / 20:.2f}_D_353.08.mat"
            savemat(path / name, {"CoHH": echo[:, None]}, do_compression=True)
    elif form == "csv":
        lines = (f"{label},{','.join(map(str, echo))}\n" for label, echo in zip(labels, values, strict=True))
        path.write_text("".join(lines))
    elif form == "npz":
        np.savez(path, x=values, label=labels)
    else:
        rs.save(rs.Echoes(values, labels), path)
    return path


def measure_loading(path: Path) -> tuple[float, float]:
    """Return the minimum wall time and CPU time of two loads."""
    runs = []
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        rs.load(path)
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    return min(wall for wall, _ in runs), min(cpu for _, cpu in runs)


def stream_million(path: Path) -> None:
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (1_000_000, CELL_COUNT)}
        np.lib.format.write_array_header_1_0(file, header)
        part = generate_profiles(1000)
        for _ in range(1000):
            part.tofile(file)
    subprocess.run([sys.executable, "-c", STREAMING_SCRIPT, path], check=True)
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true")
    parser.add_argument("--only", choices=ECHO_COUNTS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if arguments.million:
            # First, because a child process inherits its parent's peak memory.
            stream_million(Path(temporary_directory, "million.npy"))
        print(f"{'form':<14}{'echoes':>8}{'wall s':>9}{'CPU s':>8}{'CPU × a tenth':>15}")
        for form in [arguments.only] if arguments.only else ECHO_COUNTS:
            count = ECHO_COUNTS[form]
            (_, tenth_cpu), (wall, cpu) = (
                measure_loading(write_data(form, n, Path(temporary_directory))) for n in (count // 10, count)
            )
            print(f"{form:<14}{count:>8,}{wall:>9.2f}{cpu:>8.2f}{cpu / tenth_cpu:>15.1f}", flush=True)


if __name__ == "__main__":
    main()
