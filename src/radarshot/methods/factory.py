"""Creating models with `train` and `resolve`, and registering methods."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.methods.base import Model, Settings
from radarshot.methods.registry import DEFAULT_METHOD, METHODS, get_method
from radarshot.persistence.atomic import PathLike, check_output

# Matches a comma outside square brackets.
_SETTING_SEPARATOR = re.compile(r",(?![^\[]*\])")


def register_method[ModelType: type[Model]](kind: ModelType) -> ModelType:
    """Register a `Model` subclass under its `method` name in this process. It also works as a decorator.

    For other processes, such as the commands, declare the class in the entry-point group `radarshot.methods`.

    Args:
        kind: A subclass of `Model` that defines its own `method` attribute.

    Returns:
        `kind`, unchanged.

    Raises:
        InvalidParameterError: `kind` is not such a class, or its name is that of a built-in method.

    Example:
        >>> @rs.register_method
        ... class MyTemplate(rs.methods.METHODS["template"]):
        ...     method = "my-template"
    """
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise InvalidParameterError(f"`kind` must be a subclass of radarshot.Model, not {kind!r}.")
    name = vars(kind).get("method")
    if not isinstance(name, str) or not name or ":" in name:
        raise InvalidParameterError(
            f'{kind.__name__} needs a name of its own, with no colon: set method = "my-method".'
        )
    if name in METHODS.built_in:
        raise InvalidParameterError(
            f"{kind.__name__}.method={name!r} is a built-in method. Use another name."
        )
    METHODS.registered[name] = kind
    return kind


def resolve(model: Any) -> Model:
    """Return the `Model` that `model` specifies.

    Args:
        model: A `Model`, the path of a model file, a scikit-learn or aeon classifier, the name of a method
            that needs no training, or None for the default method. Settings may follow a name after a colon.

    Returns:
        A model that is ready to enroll.

    Raises:
        InvalidParameterError: `model` is none of these, or names a method that needs training.

    Example:
        >>> rs.methods.resolve("template:search=true").settings.search
        True
    """
    if isinstance(model, Model):
        return model
    if hasattr(model, "fit") and hasattr(model, "get_params"):
        if isinstance(model, type):
            raise InvalidParameterError(
                f"pass a classifier instance rather than its class: {model.__name__}()."
            )
        from radarshot.methods.baselines.classifier import EstimatorModel

        return EstimatorModel(model)
    model = DEFAULT_METHOD if model is None else model
    name = model.partition(":")[0] if isinstance(model, str) else ""
    if name in METHODS:
        method = METHODS[name]
        if method.needs_training:
            raise InvalidParameterError(
                f"{name} must be trained first: run `radarshot train DATA --method {name} -o MODEL` "
                "or radarshot.train, and pass that model."
            )
        overrides = parse_method(model)[1]
        if "steps" in method.Settings.model_fields and overrides.keys() - {"domain", "cells"}:
            raise InvalidParameterError(
                f"without training, {name} takes only domain and cells. Pass other settings to `train`."
            )
        return method.initial(build_settings(method, None, overrides))
    if not isinstance(model, str | Path) or not Path(model).exists():
        raise InvalidParameterError(
            f"{model} is neither a model, a model file nor a method. The methods are {', '.join(METHODS)}."
        )
    return Model.load(model)


def train(
    base: Echoes,
    method: str = DEFAULT_METHOD,
    *,
    preset: str | None = None,
    device: str | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Model:
    """Train a method on base targets, which are different from the targets to be recognized.

    Args:
        base: Labeled echoes.
        method: A key of `radarshot.methods.METHODS`.
        preset: A named group of settings, such as "paper". `settings` override it.
        device: The torch device; by default a CUDA GPU if there is one. The model is returned on the CPU.
        checkpoint: A file from which an interrupted run resumes.
        settings: Fields of the method's `Settings`, such as `steps`, `cells`, `ways`, `shots` and `seed`.

    Returns:
        The trained model, for `Recognizer` or `evaluate`.

    Raises:
        InvalidInputError: `base` has no labels or too few echoes, or the method does not accept its domain.
        InvalidParameterError: The method, the preset, the device or a setting is invalid.

    Example:
        >>> model = rs.train(rs.load("base/"), "protonet", steps=100)
        >>> recognizer = rs.Recognizer(model).fit(rs.load("examples/"))
    """
    model_type = get_method(method)
    if not isinstance(base, Echoes) or base.labels is None:
        raise InvalidInputError(
            "training needs labeled echoes: one directory per target, or Echoes(values, labels)."
        )
    model_type.check(base)
    if checkpoint is not None and is_first_process():
        check_output(checkpoint, file_type="checkpoint")
    model = model_type.initial(build_settings(model_type, preset, settings), base)
    model.learn(base, checkpoint, device)
    return model


def is_first_process() -> bool:
    """Return whether this process writes files. Under `torchrun`, only rank 0 does."""
    return int(os.environ.get("WORLD_SIZE", 1)) == 1 or int(os.environ.get("RANK", 0)) == 0


def parse_method(text: str) -> tuple[str, dict[str, Any]]:
    """Split a specification such as "template:search=true,cells=64" into the name and the settings."""
    name, _, options = text.partition(":")
    return name, parse_settings(_SETTING_SEPARATOR.split(options) if options else ())


def parse_settings(texts: Iterable[str]) -> dict[str, Any]:
    """Parse NAME=VALUE strings. A value is JSON if it is valid JSON, and otherwise a string."""
    settings = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InvalidParameterError(
                f"a setting must be NAME=VALUE, such as learning_rate=0.001, not {text!r}."
            )
        try:
            settings[name.replace("-", "_")] = json.loads(value)
        except json.JSONDecodeError:
            settings[name.replace("-", "_")] = value
    return settings


def build_settings(method: type[Model], preset: str | None, overrides: dict[str, Any]) -> Settings:
    """Return the validated settings of `method`: its defaults, then `preset`, then `overrides`."""
    if preset is not None and preset not in method.presets:
        raise InvalidParameterError(
            t"{method.method} has no preset {preset!r}. "
            t"Valid values of {Option('preset')}: {', '.join(method.presets) or 'none'}."
        )
    overrides = {
        name: value.item() if isinstance(value, np.generic) else value for name, value in overrides.items()
    }
    if "steps" not in method.Settings.model_fields:  # One command line must work for every method.
        overrides = {
            name: value for name, value in overrides.items() if name not in ("steps", "ways", "shots")
        }
    known = list(method.Settings.model_fields)
    if unknown := [name for name in overrides if name not in known]:
        raise InvalidParameterError(
            f"{method.method} has no setting {unknown[0]!r}. Its settings: {', '.join(known)}."
        )
    try:
        return method.Settings(**{**(method.presets[preset] if preset else {}), **overrides})
    except ValidationError as error:
        detail = error.errors()[0]
        name = detail["loc"][0]
        raise InvalidParameterError(
            f"{name} cannot be {detail['input']!r}: {detail['msg'].removeprefix('Value error, ')}."
        ) from None
