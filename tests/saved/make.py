"""Write the recognizers of format 3, and their answers: python tests/saved/make.py

Run it only before the format is released. Every later release must open these files.
"""

from pathlib import Path

import numpy as np

import radarshot as rs
from radarshot.dsp.calibration import calibrate
from radarshot.simulate.scenes import point_targets

HERE = Path(__file__).parent
VIEWS = 12


def cases():
    """A name, a model, labeled examples, and raw queries: known ones, an unknown target's, and noise."""
    rng = np.random.default_rng(0)
    profiles = point_targets(4, VIEWS, seed=5).replace(labels=np.repeat(["007", "a", "歼", "x"], VIEWS))
    rows = np.arange(len(profiles))
    enrolled, asked = (rows % 2 == 0) & (profiles.labels != "x"), rows % 4 == 1

    def with_noise(values):
        noise = rng.rayleigh(np.abs(values).mean(), values[:2].shape)
        return np.concatenate([values[asked], noise.astype(values.dtype)])

    graph = rs.Model.load(HERE / "hrrpgraphnet++-model-1.safetensors")
    for name, model in {"matcher": "matcher", "template": "template", "hrrpgraphnet++": graph}.items():
        yield name, model, profiles[enrolled], with_noise(profiles.values)

    phases = np.exp(2j * np.pi * rng.random((2, profiles.shape[1])))
    wall = rng.normal(size=(1, 2, 2 * profiles.shape[1] - 2)) / 10
    frames = (np.fft.irfft(profiles.values[:, None] * phases) + wall).astype(np.float32)
    raw = rs.Echoes(frames, profiles.labels, domain="fmcw", groups=rows // 2 % 3)
    examples = calibrate(raw[enrolled], background=rs.Echoes(wall, domain="fmcw"))
    yield "sensor", "matcher", examples, with_noise(frames)

    shapes = rs.simulate.shapes()
    kinds = [np.flatnonzero(shapes.labels == name) for name in np.unique(shapes.labels)[:4]]
    sweeps = shapes[np.concatenate([kind[:: len(kind) // VIEWS][:VIEWS] for kind in kinds])]
    yield "resonance", "matcher", sweeps[enrolled], with_noise(sweeps.values)

    clips = rs.simulate.moving_targets("gestures", count=3, clips=3)
    clips = clips.replace(values=clips.values.astype(np.complex64))
    yield "clips", "matcher", clips[np.arange(len(clips)) % 3 > 0], clips.values[::3]


def main():
    arrays = {}
    for name, model, examples, queries in cases():
        recognizer = rs.Recognizer(model).fit(examples)
        recognizer.save(HERE / f"{name}-targets-3.safetensors")
        answers = recognizer.identify(queries)
        novelty = np.array([answer.novelty for answer in answers])
        # Another processor's rounding must not tip a decision.
        clear = np.abs(novelty / recognizer.threshold_.novelty - 1) > 0.1
        arrays |= {
            f"{name}.queries": queries[clear],
            f"{name}.probabilities": recognizer.predict_proba(queries)[clear],
            f"{name}.novelty": novelty[clear],
            f"{name}.unknown": np.array([answer.label is None for answer in answers])[clear],
            f"{name}.threshold": recognizer.threshold_.novelty,
        }
        print(f"{name}: {arrays[f'{name}.unknown'].sum()} of {clear.sum()} queries are unknown")
    np.savez_compressed(HERE / "answers-3.npz", **arrays)


if __name__ == "__main__":
    main()
