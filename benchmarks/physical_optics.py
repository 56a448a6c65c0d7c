"""Measure the run time of the default airframe set, and its discretization error.

Run `python benchmarks/physical_optics.py`. `--views 100` samples the 1,201 azimuths for a quick look.
"""

import argparse
import time

import joblib
import numpy as np

from radarshot.io import save
from radarshot.simulate.targets import airframes, vehicles


def measure_time(views: int, bounces: list[int], output: str | None) -> None:
    airframes(1, azimuth=0, workers=1)  # Compile first.
    print(f"12 airframes × {views:,} azimuths on {joblib.cpu_count()} cores")
    for count in bounces:
        start = time.perf_counter()
        echoes = airframes(azimuth=np.linspace(0, 60, views), bounces=count)
        seconds = time.perf_counter() - start
        print(f"  bounces={count}: {seconds:.1f} s, {1e3 * seconds / len(echoes):.1f} ms a profile")
    if output:
        save(echoes, output)


def measure_convergence() -> None:
    print("Magnitudes against sag=0.00025, density=3: median correlation, median relative error")
    common = {"count": 4, "azimuth": np.linspace(4, 57, 5), "workers": 1}
    for family in (airframes, vehicles):
        fine = np.abs(family(sag=0.00025, density=3, **common).values)
        for sag, density in ((0.004, 0.3), (0.001, 1), (0.0005, 2)):
            start = time.process_time()
            coarse = np.abs(family(sag=sag, density=density, **common).values)
            milliseconds = 1e3 * (time.process_time() - start) / len(coarse)
            correlation = np.median([np.corrcoef(a, b)[0, 1] for a, b in zip(coarse, fine, strict=True)])
            error = np.median(np.linalg.norm(coarse - fine, axis=1) / np.linalg.norm(fine, axis=1))
            setting = f"{family.__name__}, sag={sag}, density={density}"
            print(f"  {setting}: {correlation:.3f}, {error:.0%} ({milliseconds:.0f} core-ms a profile)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=1201)
    parser.add_argument("--bounces", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--convergence", action="store_true", help="measure convergence, not run time")
    parser.add_argument("--output", help="keep the last set in this file")
    arguments = parser.parse_args()
    if arguments.convergence:
        measure_convergence()
    else:
        measure_time(arguments.views, arguments.bounces, arguments.output)
