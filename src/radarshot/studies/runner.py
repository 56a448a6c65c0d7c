"""Runs a study as cached jobs: one for each distinct configuration and training seed."""

import inspect
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.jobs import run_jobs
from radarshot.methods import METHODS, Model, train
from radarshot.methods.factory import build_settings, parse_method
from radarshot.methods.meta_learning import backbones
from radarshot.methods.neural import NeuralModel, resolve_device
from radarshot.methods.registry import get_method
from radarshot.persistence.atomic import PathLike
from radarshot.studies import graphnet, mfcnet
from radarshot.studies.hypothesis_tests import MIN_SEED_COUNT
from radarshot.studies.results import Findings
from radarshot.studies.spec import Experiment, Metrics, Part, Row, Scale, Study

STUDIES = {study.name: study for study in (graphnet.STUDY, mfcnet.STUDY)}


def reproduce(
    paper: str,
    folder: PathLike,
    scale: str = "quick",
    *,
    data: Echoes | None = None,
    parts: Sequence[str] = (),
    repeats: int = MIN_SEED_COUNT,
    preset: str | None = None,
    methods: Sequence[str] = (),
    steps: int | None = None,
    episodes: int | None = None,
    first_seed: int = 0,
) -> Findings:
    """Run a paper's experiments, and cache each finished run so that later calls reuse it.

    Args:
        paper: "hrrpgraphnet++" or "mfcnet".
        folder: The output directory. The cache is its subdirectory `runs`.
        scale: "quick" for a CPU, "medium" for the published update counts on a CPU, or "paper" for the
            published sizes.
        data: Labeled echoes that replace the simulated ones.
        parts: The names of the tables and figures to run. The default is all.
        repeats: The number of training seeds. A verdict needs three.
        preset: "paper" uses the methods' published settings instead of their defaults.
        methods: Additional rows for the tables that compare methods, such as "mine" or "maml:backbone=mine".
        steps: The number of training updates per run. The default is the scale's.
        episodes: The number of test episodes per run. The default is the scale's.
        first_seed: The lowest training seed. Another value checks the verdicts on independent seeds.

    Returns:
        The metrics of every run, from which the paper's claims are tested.

    Raises:
        InvalidParameterError: A name is unknown, or a number is out of range.
        InvalidInputError: `data` is unsuitable for the study or for one of its methods.

    Example:
        >>> import radarshot as rs
        >>> findings = rs.studies.reproduce("mfcnet", "study", parts=["table6"])  # doctest: +SKIP
        >>> findings.values(findings.parts[0], "with", "accuracy").mean()  # doctest: +SKIP
    """
    study = _get_choice(Option("paper", flag="the paper"), paper, STUDIES)
    budget = _get_choice(Option("scale"), scale, study.scales)
    limits = (
        ("repeats", repeats, 1),
        ("steps", steps, 0),
        ("episodes", episodes, 2),
        ("first_seed", first_seed, 0),
    )
    for name, value, minimum in limits:
        if value is not None and value < minimum:
            raise InvalidParameterError(t"{Option(name)} must be at least {minimum}, not {value}.")
    if preset not in (None, "paper"):
        raise InvalidParameterError(
            t"Unknown preset {preset!r}. Set {Option('preset', 'paper')}, or omit it."
        )
    selected = [
        _configure_rows(part, preset, _as_list(methods)) for part in _select_parts(study, _as_list(parts))
    ]
    if methods and not any(part.custom_experiment for part in selected):
        names = ", ".join(part.name for part in study.parts if part.custom_experiment)
        raise InvalidParameterError(
            t"{Option('methods', flag='--method')} needs a part that compares methods. Add one of {names}."
        )
    rows = {(part.name, row.name): (part, row) for part in selected for row in part.rows}
    configs = {key: _build_train_config(row, part, budget, steps) for key, (part, row) in rows.items()}
    if data is not None:
        if not isinstance(data, Echoes):
            raise InvalidParameterError(
                f"`data` must be labeled Echoes, not {type(data).__name__}. "
                "Use radarshot.load(path) or Echoes(values, labels)."
            )
        for check in filter(None, (study.check, *(part.check for part in selected))):
            check(data)
        for config in configs.values():
            get_method(config["method"]).check(data)
    budget = replace(budget, episodes=episodes or budget.episodes)
    budget = budget if steps is None else replace(budget, settings={**budget.settings, "steps": steps})

    cache_directory = Path(folder, "runs")
    cache_directory.mkdir(parents=True, exist_ok=True)
    factories = {part.name: part.simulate or study.simulate for part in selected}
    # Source paths are dropped, so that moving the data does not invalidate the cache.
    datasets = {
        factory: (factory(cache_directory) if data is None else data).replace(sources=None)
        for factory in dict.fromkeys(factories.values())
    }
    runs = {
        key: (factories[part.name], row.experiment, json.dumps(configs[key], sort_keys=True))
        for key, (part, row) in rows.items()
    }
    seeds = list(range(first_seed, first_seed + repeats))
    jobs = [(run, seed) for seed in seeds for run in dict.fromkeys(runs.values())]
    # Worker processes would compete for the GPU, and lack what was registered in this process.
    in_process = torch.cuda.is_available() or any(map(_is_registered_at_run_time, configs.values()))
    outputs = run_jobs(
        _run_experiment,
        [
            (
                datasets[factory],
                experiment,
                config,
                budget.episodes,
                seed,
                _build_cache_key(json.loads(config)),
            )
            for (factory, experiment, config), seed in jobs
        ],
        "Runs",
        checkpoint=cache_directory,
        workers=1 if in_process else None,
        resumable=True,
    )
    by_job = dict(zip(jobs, outputs, strict=True))
    by_row = {key: [by_job[run, seed] for seed in seeds] for key, run in runs.items()}
    by_part = {name: datasets[factory] for name, factory in factories.items()}
    echoes = datasets.get(study.simulate, by_part[selected[0].name])
    return Findings(study, scale, budget, preset, echoes, seeds, selected, by_part, by_row)


def _as_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _get_choice[T](option: Option, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        raise InvalidParameterError(t"Unknown value {name!r} for {option}. Choose from {', '.join(choices)}.")
    return choices[name]


def _select_parts(study: Study, names: list[str]) -> list[Part]:
    """Return the named parts, or all. A name is also a prefix: "noise" includes "noise-authors"."""
    for name in names:
        if not any(part.name.startswith(f"{name}-") for part in study.parts):
            _get_choice(Option("parts", flag="--part"), name, {part.name: part for part in study.parts})
    prefixes = tuple(f"{name}-" for name in names)
    return [part for part in study.parts if not names or f"{part.name}-".startswith(prefixes)]


def _configure_rows(part: Part, preset: str | None, custom_methods: list[str]) -> Part:
    """Add a row for each custom method, and apply `preset` to every method that has it."""
    rows = list(part.rows)
    if part.custom_experiment:
        new_specs = (spec for spec in custom_methods if all(spec != row.name for row in part.rows))
        rows += [Row(spec, part.custom_experiment, *parse_method(spec)) for spec in new_specs]
    if preset:
        rows = [
            replace(row, settings={"preset": preset, **row.settings})
            if preset in get_method(row.method).presets
            else row
            for row in rows
            if "preset" not in row.settings
        ]
    return replace(part, rows=rows)


def _build_train_config(row: Row, part: Part, scale: Scale, steps: int | None) -> dict[str, Any]:
    """Return the validated keyword arguments of `train`."""
    method, row_settings = get_method(row.method), dict(row.settings)
    preset, scaled = row_settings.pop("preset", None), {}
    if method.needs_training:
        scaled = scale.get_settings(preset)
        scaled["steps"] = round(scaled["steps"] * part.step_multiplier)
    if steps is not None:
        scaled["steps"] = steps
    settings = {name: value for name, value in scaled.items() if name in method.Settings.model_fields}
    settings |= row_settings
    build_settings(method, preset, settings)
    if "seed" in settings:
        raise InvalidParameterError(f"A study sets the training seeds. Remove the seed from {row.name}.")
    return {"method": row.method, "preset": preset, **settings}


def _is_registered_at_run_time(config: Mapping[str, Any]) -> bool:
    return config["method"] in METHODS.registered or config.get("backbone") in backbones.REGISTERED


def _build_cache_key(config: Mapping[str, Any]) -> str:
    """Return the resolved settings and any user code, so that a change in either invalidates cached runs."""
    overrides = {name: value for name, value in config.items() if name not in ("method", "preset")}
    settings = build_settings(get_method(config["method"]), config["preset"], overrides).model_dump_json()
    user_code = [] if config["method"] in METHODS.built_in else [METHODS[config["method"]]]
    if (backbone := config.get("backbone")) and backbone not in backbones.BUILT_IN:
        user_code.append(backbones.get_builder(backbone))
    try:
        return settings + "".join(Path(inspect.getfile(code)).read_bytes().hex() for code in user_code)
    except OSError, TypeError:  # Code defined interactively has no source file, and is never cached.
        return uuid.uuid4().hex


def _run_experiment(
    echoes: Echoes,
    experiment: Experiment,
    config: str,
    episode_count: int,
    seed: int,
    cache_key: str,
    checkpoint: Path | None = None,
) -> Metrics:
    """Run one job. `config` is JSON, and `cache_key` only enters the hash of the arguments."""
    model_metrics: dict[str, Any] = {}

    def train_model(base: Echoes) -> Model:
        model = train(base, checkpoint=checkpoint, seed=seed, **json.loads(config))
        model_metrics["parameter_count"] = model.parameter_count
        if model.needs_training:
            model_metrics["losses"] = model.losses
        # At paper scale, testing needs the GPU too. A user's method may rely on being back on the CPU.
        if isinstance(model, NeuralModel) and model.method in METHODS.built_in:
            model.to(resolve_device(None))
        return model

    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # Makes the result independent of the number of workers.
    try:
        metrics = experiment(echoes, train_model, episode_count, seed)
    except ValueError as error:
        raise InvalidInputError(
            t"{json.loads(config)['method']} cannot run in this study. {error}"
        ) from error
    finally:
        torch.set_num_threads(thread_count)
    return {name: np.asarray(value) for name, value in (metrics | model_metrics).items()}
