"""Every feature through Python and the command line: python benchmarks/interfaces.py [GROUP...]"""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from timing import measure_median_seconds

import radarshot as rs
from radarshot import dsp
from radarshot.methods import METHODS
from radarshot.simulate.scenes import point_targets


def time_signals() -> None:
    shapes = rs.simulate.shapes()
    for count in (10, 1000):
        some = shapes[np.linspace(0, len(shapes) - 1, count).astype(int)]
        functions = {
            "range_profiles": partial(dsp.range_profiles, some),
            "time_echoes": partial(dsp.time_echoes, some),
            "resample_sweeps": partial(dsp.resample_sweeps, some, np.linspace(2e7, 2.5e9, 300)),
            "choi_williams": partial(dsp.choi_williams, dsp.time_echoes(some, 256)[1]),
            "poles": partial(dsp.poles, some),
            "joint_poles": partial(dsp.joint_poles, some),
        }
        for name, work in functions.items():
            rate = count / measure_median_seconds(work, 2)
            print(f"{name}, {count} echoes of 256 samples: {rate:,.0f} per second")


def time_methods() -> None:
    profiles, sweeps = point_targets(10, 100), rs.simulate.shapes()[::3]
    print("method: ms an update; ms to enroll 10 × 5 (9 × 5 of sweeps); echoes identified a second")
    for name, echoes in [
        *((name, profiles) for name in METHODS if name != "mfcnet"),
        ("matcher", sweeps),
        ("mfcnet", sweeps),
    ]:
        train = partial(rs.train, echoes, name, device="cpu")
        model = train(steps=1)
        few, many = (measure_median_seconds(partial(train, steps=steps), 1, False) for steps in (1, 7))
        recognizer, support = rs.Recognizer(model), echoes[:: len(echoes) // 47]
        enroll_seconds = measure_median_seconds(partial(recognizer.fit, support), 3)
        rate = len(echoes) / measure_median_seconds(partial(recognizer.identify, echoes), 1, False)
        title = name + ", sweeps" * (echoes is sweeps)
        print(
            f"{title}: {1e3 * (many - few) / 6:.0f}; {1e3 * enroll_seconds:.0f}; {rate:,.0f}",
            flush=True,
        )


def time_commands() -> None:
    with tempfile.TemporaryDirectory() as directory:
        echoes = point_targets(6, 300)
        rs.save(echoes, f"{directory}/echoes.h5")
        rs.save(echoes[::60], f"{directory}/examples.h5")
        np.save(f"{directory}/one.npy", echoes.values[:1])
        lines = {
            "-m radarshot --help": 7,
            "-c __import__('torch')": 7,
            "-m radarshot enroll examples.h5 -o targets": 1,
            "-m radarshot identify targets one.npy": 7,
            "-m radarshot inspect echoes.h5": 3,
            "-m radarshot simulate shapes -o shapes.h5": 3,
            "-m radarshot evaluate echoes.h5": 1,
            "-m radarshot train echoes.h5 -o model": 1,
            "-m radarshot demo": 1,
        }
        for line, repeats in lines.items():
            run = partial(
                subprocess.run,
                [sys.executable, *line.split()],
                cwd=directory,
                check=True,
                capture_output=True,
            )
            print(f"python {line}: {measure_median_seconds(run, repeats, False):.2f} s", flush=True)


if __name__ == "__main__":
    groups = {"signals": time_signals, "methods": time_methods, "commands": time_commands}
    for name in sys.argv[1:] or groups:
        groups[name]()
