"""The read options of `load` as form fields, and messages worded in terms of those fields."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from radarshot.exceptions import InvalidParameterError, Message, Option
from radarshot.io.options import list_option_fields

# Options that name a file are excluded, so that the page reads only what the command line gave it.
_OPTIONS = {
    option.name: option.metadata for option in list_option_fields() if option.metadata["metavar"] != "FILE"
}


def format_message(message: object) -> str:
    """Return the text of an error or a warning, with each option spelled as its form field."""
    return message.format(_format_option) if isinstance(message, Message) else str(message)


def build_fields(values: Mapping[str, Any], error: Exception | None) -> list[dict[str, Any]]:
    """Describe each option as a form field. Those that `error` names are requested, with its candidates."""
    requested_options: list[Option] = error.options if isinstance(error, Message) else []
    fields = []
    for name, metadata in _OPTIONS.items():
        candidates = [option.value for option in requested_options if option.name == name]
        examples = [_format_value(value) for value in candidates if value is not None]
        default_placeholder = metadata["metavar"].lower() if get_args(metadata["kind"]) else ""
        fields.append(
            {
                "name": name,
                "help": metadata["help"],
                "choices": _get_choices(metadata),
                "value": _format_value(values.get(name)),
                "requested": bool(candidates),
                "placeholder": f"such as {' or '.join(examples)}" if examples else default_placeholder,
            }
        )
    return fields


def parse_form(form: Mapping[str, str]) -> dict[str, Any]:
    """Convert submitted fields to options. An empty field becomes None."""
    options = {}
    for name, text in form.items():
        if name not in _OPTIONS:
            raise InvalidParameterError(f"The page has no option {name!r}.")
        value_type, text = _OPTIONS[name]["kind"], text.strip()
        is_pair = bool(get_args(value_type))
        try:
            value = text.replace(",", " ").split() if is_pair else text
            options[name] = TypeAdapter(value_type).validate_python(value) if text else None
        except ValidationError:
            expected = "two numbers" if is_pair else "a number"
            raise InvalidParameterError(t"{Option(name)} must be {expected}, not {text!r}.") from None
    return options


def _format_option(option: Option) -> str:
    if option.name not in _OPTIONS:  # Only the command line has it.
        return option.format_flag()
    name = option.name.replace("_", " ")
    return f"“{name}”" if option.value in (None, True) else f"{name} to “{_format_value(option.value)}”"


def _get_choices(metadata: Mapping[str, Any]) -> tuple[str, ...] | None:
    if metadata["kind"] is bool:
        return ("yes",)
    return metadata["metavar"] if isinstance(metadata["metavar"], tuple) else None


def _format_value(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(map(str, value))
    return "" if value is None else "yes" if value is True else str(value)
