"""Every measurement that needs a GPU: python benchmarks/gpu.py WORK

It runs the test suite, times a second-order update at 1,000 cells beside plain PyTorch, and runs both papers'
studies at their scale and with their presets. The studies are cached in the directory WORK, so it resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch
from meta_learning import prepare_task
from timing import measure_median_seconds

TASKS_PER_UPDATE, CELL_COUNT = 4, 1000


def time_update(implementation: str, device: str, cell_count: int) -> float:
    run_task = prepare_task(implementation, cell_count, device)

    def run_update() -> None:
        for _ in range(TASKS_PER_UPDATE):
            run_task()
        torch.get_device_module(device).synchronize()

    return measure_median_seconds(run_update, 5)


def print_update_times(device: str = "cuda", cell_count: int = CELL_COUNT) -> None:
    plain, own = (time_update(name, device, cell_count) for name in ("plain", "radarshot"))
    print(
        f"A second-order update: plain {plain:.3f} s, radarshot {own:.3f} s; {plain / own:.1f} times as fast"
    )


def main(work_directory: Path, seed_count: int) -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA GPU.")
    print(torch.cuda.get_device_name(), flush=True)
    subprocess.run([sys.executable, "-m", "pytest"], cwd=Path(__file__).parents[1], check=True)
    print_update_times()
    for paper in ("hrrpgraphnet++", "mfcnet"):
        options = ["--scale", "paper", "--preset", "paper", "--repeats", str(seed_count)]
        command = ["radarshot", "reproduce", paper, "-o", work_directory / paper, *options]
        subprocess.run([sys.executable, "-m", *command], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--repeats", type=int, default=5, help="Training seeds of each study.")
    arguments = parser.parse_args()
    main(arguments.work, arguments.repeats)
