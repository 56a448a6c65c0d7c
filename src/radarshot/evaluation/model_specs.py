"""Resolves the `models` and `baseline` arguments of `evaluate` to named, trained models.

A spec is a method name with optional settings ("maml:steps=300"), a model, a classifier, a model file, or a
list or directory with one model for each training seed.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.methods import DEFAULT_METHOD, METHODS, Model, resolve, train
from radarshot.methods.factory import build_settings, parse_method

_MODEL_SUFFIX = ".safetensors"


class ModelSpecs:
    """The compared models, each under a unique name. Files are loaded and settings validated up front.

    Args:
        models: A spec, several specs, or a mapping from names to specs.
        baseline: The name of one of `models`, another spec, or None.
        base: Training data for each trainable method that is given by name.
        seeds: The training seeds.

    Attributes:
        baseline: The name of the baseline, or None.
    """

    def __init__(self, models: Any, baseline: Any, base: Echoes | None, seeds: range) -> None:
        self._base, self._seeds = base, seeds
        self._specs: dict[str, Any] = {}
        if isinstance(models, Mapping):
            self._specs = {str(name): spec for name, spec in models.items()}
        else:
            for spec in _as_list(models) or [DEFAULT_METHOD]:
                self._specs[self._choose_unique_name(spec, baseline)] = spec
        self.baseline = None if baseline is None else self._add_baseline(baseline)
        trainable = {name: spec for name, spec in self._specs.items() if self._is_trainable(spec)}
        if base is not None and not trainable:
            raise InvalidParameterError(
                t"{Option('base')} is given, but no model is a trainable method name. "
                t"Add one, such as protonet, or omit {Option('base')}."
            )
        self._loaded = {name: _load(spec) for name, spec in self._specs.items() if name not in trainable}
        self._train_arguments = {name: self._build_train_arguments(spec) for name, spec in trainable.items()}

    def build_dry_run_models(self, support: Echoes) -> dict[str, Model]:
        """Return the models that need no training time: loaded ones, and built-in methods untrained."""
        models = {name: runs[0] for name, runs in self._loaded.items()}
        for name, (arguments, *_) in self._train_arguments.items():
            METHODS[arguments["method"]].check(support)
            if arguments["method"] in METHODS.built_in:
                models[name] = _train_model(name, arguments | {"steps": 0})
        return models

    def train_models(self) -> dict[str, list[Model]]:
        """Return one model for each training seed, by name."""
        return {
            name: self._loaded.get(name) or [_train_model(name, item) for item in self._train_arguments[name]]
            for name in self._specs
        }

    def _choose_unique_name(self, spec: Any, baseline: Any) -> str:
        """Return an unused name. A baseline method's name is reserved, so that no file can shadow it."""
        name, reserved = _get_default_name(spec), [*self._specs]
        method = _get_method(baseline)
        if method and (self._base is not None or not method.needs_training) and not _is_same(spec, baseline):
            reserved.append(baseline)
            if name == baseline and isinstance(spec, str | Path):
                name = Path(spec).name
        candidates = [name, *(f"{name} ({number})" for number in range(2, len(reserved) + 2))]
        return next(candidate for candidate in candidates if candidate not in reserved)

    def _add_baseline(self, baseline: Any) -> str:
        """Return the baseline's name, after adding it to the specs unless it is one of them."""
        if isinstance(baseline, str) and baseline in self._specs:
            return baseline
        for name, spec in self._specs.items():
            if _is_same(spec, baseline):
                return name
        if isinstance(baseline, str) and not _get_method(baseline) and not Path(baseline).exists():
            raise InvalidParameterError(
                t"{Option('baseline', baseline)} is not a method, a file or one of the models: "
                t"{', '.join(self._specs)}."
            )
        name = self._choose_unique_name(baseline, None)
        self._specs[name] = baseline
        return name

    def _is_trainable(self, spec: Any) -> bool:
        method = _get_method(spec)
        return self._base is not None and method is not None and method.learn is not Model.learn

    def _build_train_arguments(self, spec: str) -> list[dict[str, Any]]:
        """Return the validated arguments of `train` for each seed."""
        method, settings = parse_method(spec)
        if "seed" in settings and len(self._seeds) > 1:
            raise InvalidParameterError(
                t"{spec} fixes the training seed. Remove that setting, or set {Option('seeds', 1)}."
            )
        preset = settings.pop("preset", None)
        build_settings(METHODS[method], preset, settings)
        METHODS[method].check(self._base)
        common = {"base": self._base, "method": method, "preset": preset} | settings
        return [{"seed": seed} | common for seed in self._seeds]


def _load(spec: Any) -> list[Model]:
    sources = (
        sorted(Path(spec).glob(f"*{_MODEL_SUFFIX}"))
        if _is_path(spec) and Path(spec).is_dir()
        else _as_list(spec)
    )
    if not sources:
        raise InvalidParameterError(
            f"{spec} contains no models. Expected one {_MODEL_SUFFIX} file for each training seed."
        )
    models = [resolve(source) for source in sources]
    if len(methods := dict.fromkeys(model.method for model in models)) > 1:
        raise InvalidParameterError(
            "A directory or list of models must be one method with several seeds, but one contains "
            f"{' and '.join(methods)}. Pass each method separately."
        )
    return models


def _train_model(name: str, arguments: dict[str, Any]) -> Model:
    try:
        return train(**arguments)
    except ValueError as error:
        raise InvalidInputError(t"{name} cannot be trained on the base targets. {error}") from error


def _as_list(specs: Any) -> list[Any]:
    # A scikit-learn pipeline or ensemble is iterable, but is one model.
    is_collection = isinstance(specs, Iterable) and not isinstance(specs, str) and not hasattr(specs, "fit")
    return list(specs) if is_collection else [specs]


def _get_method(spec: Any) -> type[Model] | None:
    """Return the class that a method name refers to, and None for any other spec."""
    name = spec.partition(":")[0] if isinstance(spec, str) else None
    return METHODS[name] if name is not None and name in METHODS else None


def _is_path(spec: Any) -> bool:
    return isinstance(spec, str | Path) and not _get_method(spec)


def _is_same(spec: Any, other: Any) -> bool:
    if _is_path(spec) and _is_path(other):
        return Path(spec).resolve() == Path(other).resolve()
    return spec is other or (isinstance(spec, str) and isinstance(other, str) and spec == other)


def _get_default_name(spec: Any) -> str:
    if _is_path(spec):
        return Path(spec).name.removesuffix(_MODEL_SUFFIX)
    if isinstance(spec, list | tuple) and spec:
        return _get_default_name(spec[0])
    return spec if isinstance(spec, str) else resolve(spec).method
