"""Compares models on identical, seeded few-shot episodes."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain, product
from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np

from radarshot.echoes import Echoes
from radarshot.evaluation.adaptation import can_adapt
from radarshot.evaluation.episode_runner import ROW_SUFFIXES, EpisodeRunner
from radarshot.evaluation.grouping import KeepApart, inspect_full_split, separate_groups
from radarshot.evaluation.model_specs import ModelSpecs
from radarshot.evaluation.protocol import DatasetInfo, Protocol
from radarshot.evaluation.results import Evaluation, Result
from radarshot.evaluation.semi_supervised import PoolSampler
from radarshot.evaluation.tasks import Shots, TaskSampler
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.methods import Model
from radarshot.recognition.support_set import are_text, cast_labels
from radarshot.utils.formatting import format_list

_MAX_ABSOLUTE_SNR_DB = 300


def evaluate(
    novel: Echoes,
    models: Any = (),
    ways: int | Sequence[int] = 3,
    shots: int | Sequence[int] | Literal["all"] = (1, 5, 20),
    episodes: int = 600,
    snr: float | Sequence[float | None] | None = None,
    seed: int = 0,
    *,
    queries: int = 15,
    support: Echoes | None = None,
    baseline: Any = "template",
    keep_apart: KeepApart = "groups",
    aspect_gap: float = 0.0,
    unknown: int = 0,
    support_snr: float | Literal["same"] | None = None,
    base: Echoes | None = None,
    seeds: int = 1,
    calibrate: bool = True,
    unlabeled: int = 0,
    adapt: int = 0,
    track_length: int = 1,
    incremental: bool = False,
) -> Evaluation:
    """Evaluate models on random N-way K-shot episodes, which are identical for every model.

    Args:
        novel: Labeled echoes of targets that the models were not trained on.
        models: Method names, models, model files or classifiers; a mapping also names them. The default is
            the default method. A nested list or a directory of files is one method with several seeds.
        ways: The number of enrolled targets per episode, or several such numbers.
        shots: The number of support echoes per target, or several such numbers. "all" is a full split:
            every echo of `support` is enrolled, and every echo of `novel` is queried once, in one episode.
        episodes: The number of episodes for each combination of `ways` and `shots`.
        snr: Add white noise to the queries, this many dB below each query's mean power over its window.
            Several values give a sweep, in which None means no added noise.
        seed: Seeds the episodes, the noise and any training.
        queries: The maximum number of queries per target and episode.
        support: Sample the support from these echoes, and only the queries from `novel`.
        baseline: The reference of the paired differences: a name in `models`, any other model, or None.
        keep_apart: The unit that never supplies both support and queries. "groups" falls back to "views" for
            echoes without groups. "views" keeps only near duplicates together. "nothing" has no constraint.
        aspect_gap: The minimum angle in degrees between a target's queries and its support.
        unknown: The number of additional targets per episode that are not enrolled and should be rejected.
        support_snr: Add noise to the support too: an SNR in dB, or "same" for that of the queries.
        base: Labeled echoes of other targets, on which each method that is given by name is trained first.
        seeds: The number of training runs of each such method, with consecutive seeds from `seed`.
        calibrate: False uses each method's own probabilities instead of a recognizer's calibrated ones,
            which saves networks and classifiers four additional enrollments per episode.
        unlabeled: Add two rows for each model but the baseline: one with a pool of up to this many
            unlabeled echoes per target, and one in which `suggest` also selects the echoes to label.
        adapt: Add a row for each model that is adapted with up to this many unlabeled echoes per target from
            the queries' domain. Without `support`, each episode enrolls from one group and queries another.
        track_length: Make each query a track of this many echoes of one target, fused into one prediction.
        incremental: Read `ways` as class-incremental sessions, each of which adds targets to the one before.

    Returns:
        The metrics and predictions for each model, number of ways and shots, and SNR.

    Raises:
        InvalidParameterError: An argument is out of range, or conflicts with another.
        InvalidInputError: The echoes are unlabeled, or too few for the requested episodes.

    Example:
        >>> import radarshot as rs
        >>> evaluation = rs.evaluate(rs.simulate.point_targets(4, 20), "matcher", shots=5, episodes=10)
        >>> evaluation.to_frame().model.tolist()
        ['matcher', 'template']
    """
    for name, echoes in {"novel": novel, "support": support, "base": base}.items():
        if echoes is not None or name == "novel":
            _check_labeled(name, echoes)
    is_full_split = isinstance(shots, str) and shots == "all"
    way_counts = _validate_integers("ways", ways, 2)
    shot_counts: list[Shots] = ["all"] if is_full_split else [*_validate_integers("shots", shots, 1)]
    adapt = _validate_integer("adapt", adapt, 0)
    track_length = _validate_integer("track_length", track_length, 1)
    episodes, queries = _validate_integer("episodes", episodes, 1), _validate_integer("queries", queries, 1)
    seed, unknown = _validate_integer("seed", seed, 0), _validate_integer("unknown", unknown, 0)
    unlabeled, seeds = _validate_integer("unlabeled", unlabeled, 0), _validate_integer("seeds", seeds, 1)
    snr_levels, support_snr = _validate_snr(snr, support_snr)
    if seeds > 1 and base is None:
        raise InvalidParameterError(t"{Option('seeds', seeds)} requires training data. Set {Option('base')}.")
    if unknown and not calibrate:
        raise InvalidParameterError(t"{Option('unknown')} needs a threshold. Enable {Option('calibrate')}.")
    if keep_apart not in (choices := get_args(KeepApart)):
        raise InvalidParameterError(
            t"{Option('keep_apart')} must be one of {', '.join(choices)}, not {keep_apart!r}."
        )
    if not 0 <= aspect_gap <= 180:
        raise InvalidParameterError(t"{Option('aspect_gap')} must be 0 to 180 degrees, not {aspect_gap}.")
    if incremental and (len(way_counts) < 2 or way_counts != sorted(way_counts)):
        raise InvalidParameterError(
            t"{Option('incremental')} needs the increasing number of targets after each session as "
            t"{Option('ways')}, not {', '.join(map(str, way_counts))}."
        )
    if support is not None:
        novel, support = _unify_label_types(novel, support)
    query_set, support_set = _drop_polarization(novel), support and _drop_polarization(support)

    # Sample all episodes first, so that an infeasible protocol fails before any training.
    names = np.unique(np.asarray(novel.labels))
    if is_full_split:
        is_set = {"ways": way_counts != [3] and not incremental, "queries": queries != 15}
        is_set |= {"keep_apart": keep_apart == "views", "aspect_gap": aspect_gap > 0}
        is_set |= {"unknown": unknown > 0, "unlabeled": unlabeled > 0}
        support_set = _check_full_split(query_set, support_set, is_set, max(way_counts) if incremental else 2)
        separation, enrolled = (
            inspect_full_split(query_set, support_set),
            np.unique(np.asarray(support_set.labels)),
        )
        names, way_counts = np.union1d(names, enrolled), way_counts if incremental else [len(enrolled)]
        episodes, unknown = 1, len(names) - len(enrolled) if calibrate else 0
    else:
        separation = separate_groups(query_set, support_set, keep_apart, max(way_counts))
    sampler = TaskSampler(
        novel, support, names, separation, episodes, queries, unknown, aspect_gap, track_length, adapt, seed
    )
    split, episode_sets = separation.split, sampler.sample(way_counts, shot_counts, incremental)
    specs = ModelSpecs(models, baseline, base, range(seed, seed + seeds))
    pool_sampler = (
        PoolSampler.from_echoes(query_set, support_set, split, aspect_gap, unlabeled) if unlabeled else None
    )
    runner = EpisodeRunner(
        support_set or query_set,
        query_set,
        snr_levels,
        support_snr,
        calibrate,
        seed,
        pool_sampler,
        track_length,
    )

    # A dry run on one episode of each size exposes errors before any training or long run.
    for name, model in specs.build_dry_run_models(runner.support).items():
        runner.run(name, [model.suited_to(runner.support)], [item[:1] for item in episode_sets], "alone")
    trained = {
        name: [run.suited_to(runner.support) for run in runs] for name, runs in specs.train_models().items()
    }
    targets = [str(name) for name in names]
    cautions = [*_describe_training_overlap(trained, targets), *separation.cautions]
    if adapt and support is None and not sampler.crosses_groups:
        cautions.append(
            "No groups are kept apart, so the models adapt to the domain that they enrolled from."
        )
    probe = runner.support[np.concatenate([rows[:1] for rows in episode_sets[0][0].support])]
    results, models_by_row = [], {}
    for (name, runs), (mode, suffix) in product(trained.items(), ROW_SUFFIXES.items()):
        has_pool_rows = unlabeled and (name != specs.baseline or len(trained) == 1)
        if not {"alone": True, "adapted": adapt}.get(mode, has_pool_rows):
            continue
        if mode == "adapted" and not can_adapt(runs[0], probe):
            cautions.append(f"{name} cannot adapt, so it has no adapted row.")
            continue
        models_by_row[name + suffix] = runs
        model_results = runner.run(name + suffix, runs, episode_sets, mode)
        results += model_results
        cautions += _describe_adaptation_errors(name, model_results)
    results.sort(key=lambda result: (way_counts.index(result.ways), shot_counts.index(result.shots)))

    tasks = list(chain(*episode_sets))
    query_counts = [len(rows) // track_length for task in tasks for rows in task.queries]
    pool_sizes = [len(rows) for task in tasks for rows in task.pool] or [0]
    if support and (difference := _describe_polarization_difference(novel, support)):
        cautions.append(difference)
    protocol = Protocol(
        **asdict(DatasetInfo.from_echoes(novel)),
        targets=targets,
        support=None if support is None else DatasetInfo.from_echoes(support),
        ways=way_counts if len(way_counts) > 1 else way_counts[0],
        queries=(min(query_counts), max(query_counts)),
        unknown=unknown,
        episodes=episodes,
        seed=seed,
        kept_apart=separation.kept_apart,
        units=separation.unit_count,
        aspect_gap=float(aspect_gap),
        snr=snr_levels,
        support_snr=support_snr,
        calibrated=bool(calibrate),
        unlabeled=unlabeled,
        full_split=is_full_split,
        track_length=track_length,
        incremental=bool(incremental),
        adapt=adapt,
        across_groups=sampler.crosses_groups,
        pool_sizes=(min(pool_sizes), max(pool_sizes)),
        cautions=cautions,
    )
    return Evaluation(protocol, results, specs.baseline, models_by_row, novel)


def _check_full_split(novel: Echoes, support: Echoes | None, is_set: dict[str, bool], ways: int) -> Echoes:
    """Return `support`, if it has `ways` targets and none of the sampling parameters in `is_set` is set."""
    full_split = Option("shots", "all")
    if support is None:
        raise InvalidParameterError(t"{full_split} enrolls a whole set. Give it as {Option('support')}.")
    if name := next(filter(is_set.get, is_set), None):
        raise InvalidParameterError(t"{full_split} uses every echo once, so omit {Option(name)}.")
    enrolled = np.unique(np.asarray(support.labels))
    if len(enrolled) < ways:
        raise InvalidInputError(f"The support has {len(enrolled)} targets, too few for {ways} ways.")
    if not np.isin(enrolled, np.asarray(novel.labels)).any():
        raise InvalidInputError(
            f"The queries have none of the support's targets: {format_list(enrolled.tolist())}."
        )
    return support


def _describe_training_overlap(models: dict[str, list[Model]], targets: list[str]) -> list[str]:
    return [
        f"{name} was trained on targets named {', '.join(overlap)}, so these may not be novel."
        for name, runs in models.items()
        if (overlap := sorted({target for model in runs for target in model.base_targets} & set(targets)))
    ]


def _describe_adaptation_errors(name: str, results: list[Result]) -> list[str]:
    messages = [episode.adaptation_error for result in results for episode in chain(*result.runs)]
    if not (errors := list(filter(None, messages))):
        return []
    return [f"{name} is scored unadapted in {len(errors):,} of {len(messages):,} episodes. {errors[0]}"]


def _drop_polarization(echoes: Echoes) -> Echoes:
    """Let an episode mix polarizations, which a gallery would reject. Channels keep their names."""
    if echoes.polarization is None:
        return echoes
    return echoes.replace(polarization=None, channel_names=echoes.spec.channel_names or None)


def _describe_polarization_difference(novel: Echoes, support: Echoes) -> str | None:
    queried, enrolled = (", ".join(echoes.spec.polarizations) for echoes in (novel, support))
    differs = queried and enrolled and queried != enrolled
    return f"The queries are {queried}, but the support is {enrolled}." if differs else None


def _check_labeled(name: str, echoes: Any) -> None:
    if not isinstance(echoes, Echoes):
        raise InvalidParameterError(
            f"`{name}` must be labeled Echoes, not {type(echoes).__name__}. "
            "Use radarshot.load(path) or Echoes(values, labels)."
        )
    if echoes.labels is None:
        raise InvalidInputError(
            f"The {name} echoes have no labels. Put each target in its own directory, or provide labels."
        )
    if len(echoes) == 0:
        raise InvalidInputError(f"The {name} set has no echoes.")


def _unify_label_types(novel: Echoes, support: Echoes) -> tuple[Echoes, Echoes]:
    """Cast labels and groups to text if one set has text, as from directory names, and the other numbers."""
    for field in ("labels", "groups"):
        columns = getattr(novel, field), getattr(support, field)
        if all(column is not None for column in columns) and are_text(columns[0]) != are_text(columns[1]):
            text = next(filter(are_text, columns))
            novel = novel.replace(**{field: cast_labels(text, columns[0])})
            support = support.replace(**{field: cast_labels(text, columns[1])})
    return novel, support


def _validate_integer(name: str, value: Any, minimum: int) -> int:
    if not isinstance(value, Integral | np.bool_) or int(value) < minimum:
        raise InvalidParameterError(
            t"{Option(name)} must be an integer of at least {minimum}, not {value!r}."
        )
    return int(value)


def _validate_integers(name: str, values: Any, minimum: int) -> list[int]:
    """Return one or several integers as a list without duplicates."""
    items = np.atleast_1d(values).tolist() or [values]
    return list(dict.fromkeys(_validate_integer(name, value, minimum) for value in items))


def _validate_snr(snr: Any, support_snr: Any) -> tuple[list[float | None], Any]:
    """Return the distinct query SNRs, and the support SNR."""

    def is_valid(level: Any) -> bool:
        return level is None or (isinstance(level, Real) and abs(float(level)) <= _MAX_ABSOLUTE_SNR_DB)

    items = np.atleast_1d(np.array(snr, dtype=object)).tolist()
    if not items or not all(map(is_valid, items)):
        raise InvalidParameterError(
            t"{Option('snr')} must be one or more levels within ±{_MAX_ABSOLUTE_SNR_DB} dB, not {snr}."
        )
    levels = list(dict.fromkeys(level.item() if isinstance(level, np.generic) else level for level in items))
    if is_valid(support_snr):
        return levels, None if support_snr is None else float(support_snr)
    if not isinstance(support_snr, str) or support_snr != "same":
        raise InvalidParameterError(
            t'{Option("support_snr")} must be one level in dB or "same", not {support_snr!r}.'
        )
    if levels == [None]:
        raise InvalidParameterError(t"{Option('support_snr', 'same')} requires {Option('snr')}.")
    return levels, support_snr
