"""The resonance tables of docs/methods/results.md: python benchmarks/resonance.py WORK [--mfcnet]

Data and models are cached in the directory WORK, so a stopped run resumes. Empty it after changing the code.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import radarshot as rs
from radarshot.cli.display import print_evaluation


def simulate_plates() -> rs.Echoes:
    """Twelve flat rectangles and rhombi, 0.3 to 0.8 m long. No flat body is used in pretraining."""
    rng, meshes = np.random.default_rng(0), {}
    for index in range(12):
        corners = [(1, 1), (-1, 1), (-1, -1), (1, -1)] if index % 2 else [(1, 0), (0, 1), (-1, 0), (0, -1)]
        half = rng.uniform(0.15, 0.4) * np.array([rng.uniform(0.1, 0.4), 1])
        vertices = np.c_[np.zeros(5), np.array([*corners, (0, 0)]) * half]
        meshes[f"plate-{index}"] = rs.simulate.Mesh(vertices, [(i, (i + 1) % 4, 4) for i in range(4)])
    azimuth, elevation = np.arange(0, 76, 15), np.arange(0, 81, 10)[:, None]
    return rs.simulate.full_wave(
        meshes, rs.simulate.RESONANCE_BAND[1::2], azimuth, elevation, polarization="VV"
    )


def load_or_simulate(path: Path, simulate: Callable[[], rs.Echoes]) -> rs.Echoes:
    if not path.exists():
        rs.save(simulate(), path)
    return rs.load(path)


def load_or_train_mfcnet(path: Path, base: rs.Echoes) -> rs.Model:
    if not path.exists():
        start = time.process_time()
        rs.train(base, "mfcnet").save(path)
        print(f"Trained {path.stem} in {(time.process_time() - start) / 60:.1f} core-minutes")
    return rs.Model.load(path)


def prepare_mfcnet(cache_directory: Path) -> rs.Model:
    base, tested = rs.evaluation.split(rs.simulate.shapes(), "as-published")
    model = load_or_train_mfcnet(cache_directory / "mfcnet-shapes.safetensors", base)
    predictions = np.array(model.base_targets)[model.classify(tested).argmax(1)]
    print(f"mfcnet on the nine shapes, as published: {np.mean(predictions == tested.labels):.1%}", flush=True)
    return load_or_train_mfcnet(
        cache_directory / "mfcnet-bodies.safetensors",
        load_or_simulate(cache_directory / "bodies1.h5", lambda: rs.simulate.bodies(36, seed=1)),
    )


if __name__ == "__main__":
    cache_directory = Path(sys.argv[1])
    cache_directory.mkdir(exist_ok=True)
    models = {"matcher": "matcher"} | (
        {"mfcnet": prepare_mfcnet(cache_directory)} if "--mfcnet" in sys.argv else {}
    )
    sets = {
        "unseen bodies": load_or_simulate(cache_directory / "bodies0.h5", lambda: rs.simulate.bodies(18)),
        "plates": load_or_simulate(cache_directory / "plates.h5", simulate_plates),
        "nine shapes": rs.simulate.shapes(),
    }
    for name, novel in sets.items():
        print(name)
        # A sphere has only one view, so the nine shapes' copies cannot be kept apart.
        options = {"episodes": 200, "snr": 30, "queries": 5, "keep_apart": "nothing"}
        print_evaluation(rs.evaluate(novel, models, ways=5, shots=(1, 5), **options))
        sys.stdout.flush()
