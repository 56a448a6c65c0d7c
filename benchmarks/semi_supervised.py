"""What unlabeled echoes are worth: python benchmarks/semi_supervised.py [--airframes FILE] [--only SET...]

The vehicles and the measured sets are read from $RADARSHOT_REFERENCE_DATA. FILE is what
`radarshot simulate airframes` writes, of which the last six targets are used. With --timings, it times pools
of growing size instead.
"""

import argparse
import os
import resource
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from clutter import equalize_clutter
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

import radarshot as rs
from radarshot.evaluation.grouping import separate_groups
from radarshot.evaluation.metrics import compute_episode_interval
from radarshot.evaluation.semi_supervised import PoolSampler
from radarshot.methods import resolve
from radarshot.simulate.scenes import point_targets
from radarshot.training.episodes import EpisodeSampler

MEASURED = ("airliners", "cards", "groceries", "household", "liquids", "outdoors")
WAYS, QUERIES, POOL, LOPSIDED = 3, 15, 100, (100, 25, 5)
SPREADERS = [(neighbor_count, alpha) for neighbor_count in (4, 7) for alpha in (0.8, 0.99)]


class Task(NamedTuple):
    support: rs.Echoes
    queries: rs.Echoes
    pools: list[rs.Echoes]
    """Of each target."""
    unknown: rs.Echoes
    """Of up to two other targets, in random order."""


def iterate_data_sets(airframes: Path | None) -> Iterator[tuple[str, rs.Echoes, rs.Echoes | None]]:
    """A name, the echoes, and unknown classes for a set that has too few classes."""
    if airframes:
        profiles = rs.load(airframes)
        yield "airframes", profiles[np.isin(profiles.labels, list(dict.fromkeys(profiles.labels))[-6:])], None
    directory = Path(os.environ["RADARSHOT_REFERENCE_DATA"])
    for span in (60, 360):
        novel, base = (rs.load(directory / f"vehicles/{part}_{span}.npz") for part in ("novel", "base"))
        yield f"novel_{span}", novel, base
        yield f"base_{span}", base, None
        if span == 60:
            both = equalize_clutter(rs.Echoes.concatenate([novel, base]))
            yield "novel_60_equalised", equalize_clutter(novel), both[len(novel) :]
            yield "base_60_equalised", equalize_clutter(base), None
    for name in MEASURED:
        yield name, rs.load(directory / f"measured/{name}.npz"), None


def tasks(echoes: rs.Echoes, others: rs.Echoes | None, shots: int, count: int) -> Iterator[Task]:
    """The episodes of `rs.evaluate`, without the angles, which few recordings have."""
    echoes = echoes.replace(azimuth=None, elevation=None)
    others = (others or echoes).replace(azimuth=None, elevation=None)
    split, rng = separate_groups(echoes, None, "groups", WAYS).split, np.random.default_rng(shots)
    pools = PoolSampler.from_echoes(echoes, None, split, 0, POOL)
    for episode in EpisodeSampler(echoes, WAYS, shots, QUERIES, split=split).draw_episodes(count, 0):
        support = echoes[episode.support.ravel()]
        names = rng.permutation(np.setdiff1d(others.labels, support.labels))[:2]
        unknown = others[rng.permutation(np.flatnonzero(np.isin(others.labels, names)))]
        by_target = [echoes[rows] for rows in pools.draw(episode, rng)]
        yield Task(support, echoes[episode.queries.ravel()], by_target, unknown)


def evaluate_radarshot(model: rs.Model, task: Task, suggested: bool) -> Iterator[tuple[str, float]]:
    def compute_metrics(name: str, support: rs.Echoes, pool: rs.Echoes | None) -> Iterator[tuple[str, float]]:
        recognizer = rs.Recognizer(model).fit(support, unlabeled=pool)
        answers = recognizer.identify(task.queries)
        yield name, np.mean(np.array([answer.nearest for answer in answers]) != task.queries.labels)
        yield f"{name}: known rejected", np.mean([answer.label is None for answer in answers])
        if name in ("alone", "imbalanced"):
            unseen = recognizer.identify(task.unknown[-QUERIES:])
            yield f"{name}: unknown rejected", np.mean([answer.label is None for answer in unseen])
        if name == "imbalanced":
            is_unknown = ~np.isin(pool.labels, support.labels)
            yield "unknown pseudo-labeled", is_unknown[recognizer.guesses_.rows].sum() / is_unknown.sum()

    pool = rs.Echoes.concatenate(task.pools)
    uneven = rs.Echoes.concatenate([own[:size] for own, size in zip(task.pools, LOPSIDED, strict=True)])
    unknown = task.unknown[:-QUERIES][: len(uneven) // 2]
    yield from compute_metrics("alone", task.support, None)
    yield from compute_metrics("pool", task.support, pool)
    yield from compute_metrics("imbalanced", task.support, rs.Echoes.concatenate([uneven, unknown]))
    if suggested:
        everything = rs.Echoes.concatenate([task.support, pool])
        rows = rs.suggest(everything, len(task.support), model=model)
        yield "suggestions miss a target", len(set(everything.labels[rows])) < WAYS
        yield from compute_metrics("suggested", everything[rows], everything)


def evaluate_peers(model: rs.Model, task: Task) -> Iterator[tuple[str, float]]:
    """On the matcher's own embedding, which serves them better than the profiles do."""
    echoes = rs.Echoes.concatenate([task.support, *task.pools, task.queries])
    vectors, truth = model.embed(echoes), np.unique(echoes.labels, return_inverse=True)[1]
    vectors = PCA(min(64, *vectors.shape), random_state=0).fit_transform(vectors / vectors.std(0).max())
    seen = len(echoes) - len(task.queries)
    given = np.where(np.arange(seen) < len(task.support), truth[:seen], -1)
    classifiers = {
        f"LabelSpreading({neighbor_count}, {alpha})": LabelSpreading(
            "knn", n_neighbors=neighbor_count, alpha=alpha, max_iter=300
        )
        for neighbor_count, alpha in SPREADERS
    }
    classifiers["self-training"] = SelfTrainingClassifier(
        LogisticRegression(), criterion="k_best", k_best=1 + seen // 10
    )
    for name, classifier in classifiers.items():
        with warnings.catch_warnings(action="ignore"):
            named = classifier.fit(vectors[:seen], given).predict(vectors[seen:])
        yield name, np.mean(named != truth[seen:])


def report(name: str, shots: int, figures: dict[str, list[float]]) -> None:
    """Errors and shares in percent. Of the settings of LabelSpreading, the best for this very set."""
    means = {key: 100 * np.mean(values) for key, values in figures.items()}
    if settings := [means.pop(key) for key in figures if key.startswith("LabelSpreading")]:
        means["LabelSpreading"] = min(settings)
    texts = {key: f"{mean:.1f}" for key, mean in means.items()}
    for key in {"pool", "imbalanced", "suggested"} & figures.keys():
        texts[key] += f" ± {100 * compute_episode_interval(np.subtract(figures[key], figures['alone'])):.1f}"
    print(f"{name}, {shots} labels a target:", "; ".join(map(" ".join, texts.items())), flush=True)


def timings(model: str) -> None:
    rng, profiles = np.random.default_rng(0), point_targets(5, 400)
    support = profiles[40::80]
    rs.Recognizer(model).fit(support, unlabeled=profiles[::20])  # imports
    for size in (1_000, 10_000, 100_000, 1_000_000):
        pool = profiles.values.astype(np.float32)[np.resize(rng.permutation(len(profiles)), size)]
        for part in np.array_split(pool, 100):
            part *= rng.uniform(0.9, 1.1, part.shape)
        start = time.process_time()
        recognizer = rs.Recognizer(model).fit(support, unlabeled=pool)
        fitted = time.process_time()
        rs.suggest(pool, 20, model=model)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{size:,} echoes: fit {fitted - start:.1f} s, suggest {time.process_time() - fitted:.1f} s of "
            f"processor time; {peak:.2f} GB at most; accuracy {recognizer.score(profiles[1::7]):.1%}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="matcher")
    parser.add_argument("--airframes", type=Path)
    parser.add_argument("--episodes", type=int, default=40)
    parser.add_argument("--only", nargs="+", metavar="SET")
    parser.add_argument("--quick", action="store_true", help="without suggestions and peers")
    parser.add_argument("--timings", action="store_true")
    options = parser.parse_args()
    if options.timings:
        return timings(options.model)
    for name, echoes, others in iterate_data_sets(options.airframes):
        if options.only and name not in options.only:
            continue
        model = resolve(options.model).for_episodes()
        for shots in (2, 5):
            figures = defaultdict(list)
            for task in tasks(echoes, others, shots, options.episodes):
                for key, value in (
                    *evaluate_radarshot(model, task, not options.quick),
                    *(() if options.quick else evaluate_peers(model, task)),
                ):
                    figures[key].append(value)
            report(name, shots, figures)
    return None


if __name__ == "__main__":
    main()
