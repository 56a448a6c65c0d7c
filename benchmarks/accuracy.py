"""The accuracy tables of docs/methods/results.md: python benchmarks/accuracy.py WORK

The vehicles are read from $RADARSHOT_REFERENCE_DATA/vehicles. Data, models and finished rows are cached in
the directory WORK, so an interrupted run resumes. Empty it after changing the code.
"""

import argparse
import json
import os
from functools import cache
from pathlib import Path

import numpy as np
from clutter import compute_clutter_level, equalize_clutter

import radarshot as rs
from radarshot.training.episodes import EpisodeSampler

SETS = ("airframes", "vehicles_60", "vehicles_360")
SHOTS, EPISODES = (1, 5, 20), 200
MODELS = {
    "template": {"method": "template"},
    "template, shift search": {"method": "template", "search": True},
    "hrrpgraphnet++": {"method": "hrrpgraphnet++"},
    "matcher": {"method": "matcher", "steps": 0},
    "matcher, tuned": {"method": "matcher"},
}
MATCHERS = ("matcher", "matcher, tuned")
PAPER_MODELS = ("hrrpgraphnet++",)
# Each condition: its baseline, and the other models that run under it.
CONDITIONS = {
    "clean": ("template", PAPER_MODELS + MATCHERS),
    "equalized": ("template", MATCHERS),
    "without aspects": ("template", MATCHERS),
    "noisy": ("template", PAPER_MODELS + MATCHERS),
    "shifted": ("template, shift search", MATCHERS),
}


@cache
def load_split(work: Path, name: str) -> tuple[rs.Echoes, rs.Echoes]:
    """Return the base and the novel classes."""
    if name != "airframes":
        directory, span = Path(os.environ["RADARSHOT_REFERENCE_DATA"], "vehicles"), name.split("_")[1]
        return rs.load(directory / f"base_{span}.npz"), rs.load(directory / f"novel_{span}.npz")
    if not (work / "airframes.h5").exists():
        rs.save(rs.simulate.airframes(), work / "airframes.h5")
    echoes = rs.load(work / "airframes.h5")
    return echoes[: len(echoes) // 2], echoes[len(echoes) // 2 :]


def train_model(work: Path, name: str, model: str) -> Path:
    path = work / f"{name} {model}.safetensors"
    if not path.exists():
        rs.train(load_split(work, name)[0], **MODELS[model]).save(path)
    return path


def shift_randomly(echoes: rs.Echoes) -> rs.Echoes:
    max_shift = echoes.shape[1] // 10
    shifts = np.random.default_rng(0).integers(-max_shift, max_shift + 1, len(echoes))
    return echoes.replace(values=[np.roll(*pair) for pair in zip(echoes.values, shifts, strict=True)])


def remove_aspects(echoes: rs.Echoes) -> rs.Echoes:
    return echoes.replace(azimuth=None, elevation=None)


def evaluate_model(work: Path, name: str, condition: str, model: str) -> list[dict]:
    """Return the result rows of `model` and of its paired baseline."""
    path = work / f"{name} {condition} {model}.json"
    if not path.exists():
        novel = load_split(work, name)[1]
        transforms = {
            "equalized": equalize_clutter,
            "shifted": shift_randomly,
            "without aspects": remove_aspects,
        }
        novel = transforms.get(condition, lambda echoes: echoes)(novel)
        snr = (10, 0, -5) if condition == "noisy" else None
        models = {
            model: train_model(work, name, model),
            "template": train_model(work, name, CONDITIONS[condition][0]),
        }
        evaluation = rs.evaluate(novel, models, episodes=EPISODES, snr=snr, calibrate=False)
        path.write_text(json.dumps(evaluation.rows()))
    return json.loads(path.read_text())


def evaluate_clutter_level(echoes: rs.Echoes, shots: int) -> float:
    """Return the accuracy of the nearest class mean of the clutter level, on the same episodes."""
    level, sampler = compute_clutter_level(echoes), EpisodeSampler(echoes, 3, shots, 15)
    episodes = [sampler.draw(np.random.default_rng([0, shots, index])) for index in range(EPISODES)]
    nearest = [
        np.abs(level[episode.queries, None] - level[episode.support].mean(1)).argmin(-1)
        for episode in episodes
    ]
    return float(np.mean(np.array(nearest) == np.arange(3)[:, None]))


def format_rows(rows: list[dict], baseline: bool) -> str:
    columns = ("accuracy", "interval") if baseline else ("accuracy", "interval", "gain", "gain_interval")
    return "; ".join(f"{key} " + " / ".join(f"{100 * row[key]:.1f}" for row in rows) for key in columns)


def print_results(work: Path, name: str, condition: str, selected_models: list[str]) -> None:
    baseline, models = CONDITIONS[condition]
    print(f"{name}, {condition}")
    rows = {}
    for model in (model for model in models if model in selected_models):
        for row in evaluate_model(work, name, condition, model):
            rows[row["snr"], row["model"], row["shots"]] = row
    for snr, model in dict.fromkeys(key[:2] for key in rows):
        model_rows = [row for key, row in rows.items() if key[:2] == (snr, model)]
        title = (baseline if model == "template" else model) + ("" if snr is None else f", {snr} dB")
        print(f"  {title:32}{format_rows(model_rows, model == 'template')}", flush=True)
    if name != "airframes" and condition in ("clean", "equalized"):
        novel = (
            equalize_clutter(load_split(work, name)[1])
            if condition == "equalized"
            else load_split(work, name)[1]
        )
        print(
            f"  {'clutter level alone':32}"
            + " / ".join(f"{100 * evaluate_clutter_level(novel, k):.1f}" for k in SHOTS)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    for name in arguments.sets:
        for condition in arguments.conditions:
            if (name, condition) != ("airframes", "equalized"):
                print_results(arguments.work, name, condition, arguments.models)
