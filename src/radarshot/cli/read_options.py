"""The options of `load`, as flags of every command that reads echoes."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field
from typing import Annotated, Any

import typer

from radarshot.io.options import list_option_fields


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `load` to a command, except those that it defines. It receives them as `reading`."""
    signature = inspect.signature(command, eval_str=True)
    options = [
        _build_parameter(option) for option in list_option_fields() if option.name not in signature.parameters
    ]
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"]

    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        values = {option.name: kwargs.pop(option.name, None) for option in options}
        command(*args, **kwargs, reading={name: value for name, value in values.items() if value is not None})

    run.__signature__ = signature.replace(parameters=[*parameters, *options])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*parameters, *options)}
    return run


def _build_parameter(option: Field) -> inspect.Parameter:
    metavar, kind = option.metadata["metavar"], option.metadata["kind"] | None
    declaration = typer.Option(
        "--" + option.name.replace("_", "-"),
        metavar=(metavar or None) if isinstance(metavar, str) else "|".join(metavar),
        rich_help_panel="Reading the data",
        help=option.metadata["help"],
    )
    annotation = Annotated[kind, declaration]  # type: ignore[valid-type]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
