"""Open-set metrics and calibration: python benchmarks/open_set.py [--model MODEL] [--airframes FILE]

The vehicles and the measured sets are read from $RADARSHOT_REFERENCE_DATA. FILE is what
`radarshot simulate airframes` writes, of which the last six targets are used.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import radarshot as rs
from radarshot.dsp.noise import add_receiver_noise
from radarshot.evaluation.metrics import compute_calibration_error
from radarshot.methods import resolve
from radarshot.recognition import Gallery

MEASURED = ("airliners", "liquids", "cards", "groceries", "household", "outdoors")
MULTI_SESSION_SETS = ("cards", "groceries", "outdoors")
"""The sets whose groups are separate recordings."""
QUERIES, TRACK = 40, 20


def iterate_data_sets(airframes: Path | None) -> Iterator[tuple[str, rs.Echoes, rs.Echoes | None, int]]:
    """A name, the echoes, any separate unknown classes, and the number of ways."""
    if airframes:
        echoes = rs.load(airframes)
        last_six = list(dict.fromkeys(echoes.labels))[-6:]
        yield "airframes", echoes[np.isin(echoes.labels, last_six)], None, 3
    directory = Path(os.environ["RADARSHOT_REFERENCE_DATA"])
    for span in (60, 360):
        novel, base = (rs.load(directory / f"vehicles/{part}_{span}.npz") for part in ("novel", "base"))
        yield f"vehicles {span}°", novel, base, 3
        yield f"vehicles {span}°, 2 of 3", novel, None, 2
    for name in MEASURED:
        echoes = rs.load(directory / f"measured/{name}.npz")
        yield name, echoes, None, min(5, len(set(echoes.labels)) - 1)


def simulate_empty_echoes(reference: rs.Echoes, rng: np.random.Generator) -> rs.Echoes:
    """Receiver noise, K-distributed clutter, smooth ground and flat echoes, at the level of `reference`."""
    shape = (10, *reference.shape[1:])
    noise = rng.normal(size=(3, *shape)) + 1j * rng.normal(size=(3, *shape))
    ground = (1 + 0.3 * gaussian_filter1d(noise[2].real, 1)) * np.exp(1j * noise[2].imag * np.pi)
    values = np.concatenate(
        [noise[0], noise[1] * np.sqrt(rng.gamma(2, size=shape)), ground, np.ones(shape)[:2]]
    )
    if reference.domain in ("frequency", "fmcw"):
        values[:-2] = np.fft.fft(values[:-2], norm="ortho")
    if not np.iscomplexobj(reference.values):
        values = np.abs(values) if reference.domain == "range" else values.real
    values *= np.sqrt(np.mean(np.abs(reference.values) ** 2) / np.mean(np.abs(values) ** 2))
    return rs.Echoes(values, domain=reference.domain, gain=reference.gain, frequency=reference.frequency)


def extract_baseline_features(echoes: rs.Echoes) -> np.ndarray:
    """Raw samples, or the root of the magnitudes, with the gain where it is kept."""
    profiles = echoes if echoes.frequency is None else rs.dsp.range_profiles(echoes)
    values = np.sqrt(np.abs(profiles.values)) if profiles.domain == "range" else profiles.values
    values = values.reshape(len(values), -1)
    return values if echoes.gain == "keep" else values / np.linalg.norm(values, axis=1, keepdims=True)


def draw_episode(
    echoes: rs.Echoes, names: np.ndarray, shots: int, recordings: str, rng: np.random.Generator
) -> tuple:
    """Support, known and unknown rows: from any recording, within name, or across two halves."""
    is_support = is_query = np.ones(len(echoes), bool)
    if recordings != "any":
        groups = rng.permutation(np.unique(echoes.groups))
        is_support = np.isin(echoes.groups, groups[: 1 if recordings == "within" else len(groups) // 2])
        is_query = is_support if recordings == "within" else ~is_support
    class_rows = [rng.permutation(np.flatnonzero(is_support & (echoes.labels == name))) for name in names]
    support = np.concatenate([rows[:shots] for rows in class_rows])
    rest = rng.permutation(np.setdiff1d(np.flatnonzero(is_query), support))
    known = np.concatenate([rest[echoes.labels[rest] == name][:QUERIES] for name in names])
    return support, known, rest[~np.isin(echoes.labels[rest], echoes.labels[support])]


def compute_rejection_rate(gallery: Gallery, echoes: rs.Echoes, tracks: np.ndarray | None = None) -> float:
    return float(np.mean([result.label is None for result in gallery.identify(echoes, tracks)]))


def compute_track_rejection_rate(gallery: Gallery, echoes: rs.Echoes) -> float:
    """The rejection rate of tracks of `TRACK` views."""
    rows = [np.flatnonzero(echoes.labels == name) for name in np.unique(echoes.labels)]
    rows = np.concatenate([class_rows[: len(class_rows) - len(class_rows) % TRACK] for class_rows in rows])
    return (
        compute_rejection_rate(gallery, echoes[rows], np.arange(len(rows)) // TRACK) if len(rows) else np.nan
    )


def measure_condition(
    model: rs.Model,
    echoes: rs.Echoes,
    unknown_set: rs.Echoes | None,
    ways: int,
    shots: int,
    recordings: str,
    episodes: int,
    captures: int,
) -> dict[str, float]:
    rng, metrics, confidence, correct = np.random.default_rng(0), defaultdict(list), [], []
    echoes, noise_rng = echoes.replace(azimuth=None, elevation=None), np.random.default_rng(1)
    for _ in range(episodes):
        names = rng.choice(np.unique(echoes.labels), ways, replace=False)
        rows, known, unknown_rows = draw_episode(echoes, names, shots, recordings, rng)
        unknown = (
            echoes[unknown_rows] if unknown_set is None else unknown_set[rng.permutation(len(unknown_set))]
        )
        unknown_names = rng.permutation(np.unique(unknown.labels))[:3]
        unknown = unknown[
            np.concatenate([np.flatnonzero(unknown.labels == name)[:QUERIES] for name in unknown_names])
        ]
        support, known = (
            echoes[rows.repeat(captures)],
            echoes[known[np.isin(echoes.labels[known], echoes.labels[rows])]],
        )
        if captures > 1:
            support, known, unknown = (
                add_receiver_noise(part, 20, rng) for part in (support, known, unknown)
            )
        gallery = Gallery(model, support)
        known_scores, unknown_scores = gallery.score(known), gallery.score(unknown)
        is_unknown = np.repeat([False, True], [len(known), len(unknown)])
        nearest = [
            cdist(extract_baseline_features(part), extract_baseline_features(support)).min(1)
            for part in (known, unknown)
        ]
        confidence.append(np.exp(known_scores.logits.max(1)))
        correct.append(gallery.names[known_scores.logits.argmax(1)] == known.labels)
        values = {
            "accuracy": correct[-1].mean(),
            "expected": gallery.expectation.accuracy or np.nan,
            "AUROC": roc_auc_score(is_unknown, np.r_[known_scores.novelty, unknown_scores.novelty]),
            "AUROC 1-NN": roc_auc_score(is_unknown, np.concatenate(nearest)),
            "known rejected": np.mean(known_scores.novelty > gallery.threshold.novelty),
            **{
                f"at {snr} dB": compute_rejection_rate(gallery, add_receiver_noise(known, snr, noise_rng))
                for snr in (10, 0)
            },
            "unknown rejected": np.mean(unknown_scores.novelty > gallery.threshold.novelty),
            "known tracks": compute_track_rejection_rate(gallery, known),
            "unknown tracks": compute_track_rejection_rate(gallery, unknown),
            "empty accepted": 1 - compute_rejection_rate(gallery, simulate_empty_echoes(support, rng)),
        }
        for name, value in values.items():
            metrics[name].append(value)
    means = {name: np.ma.masked_invalid(values).mean() for name, values in metrics.items()}
    return means | {
        "calibration error": compute_calibration_error(np.concatenate(confidence), np.concatenate(correct))
    }


def iterate_conditions(name: str) -> Iterator[tuple[str, int, str, int]]:
    """A title, the views a target, the recordings, and the captures of each view."""
    if name in MULTI_SESSION_SETS:
        yield from ((f"5 shots, {how}", 5, how, 1) for how in ("within", "across"))
    elif name in MEASURED or name.endswith("2 of 3"):
        yield "5 shots", 5, "any", 1
    else:
        yield from ((f"{shots} shot{'s' * (shots > 1)}", shots, "any", 1) for shots in (1, 5, 20))
        yield from (("5 views × 5", 5, "any", 5), ("1 view × 10", 1, "any", 10))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="matcher")
    parser.add_argument("--airframes", type=Path)
    parser.add_argument("--episodes", type=int, default=20)
    options = parser.parse_args()
    model, has_header = resolve(options.model), False
    for name, echoes, unknown_set, ways in iterate_data_sets(options.airframes):
        for title, shots, recordings, captures in iterate_conditions(name):
            row = measure_condition(
                model, echoes, unknown_set, ways, shots, recordings, options.episodes, captures
            )
            if not has_header:
                has_header = True
                print("| Set | Examples | " + " | ".join(row) + " |\n" + "| --- " * (len(row) + 2) + "|")
            cells = ("" if value is np.ma.masked else f"{value:.3f}" for value in row.values())
            print(f"| {name} | {title} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
