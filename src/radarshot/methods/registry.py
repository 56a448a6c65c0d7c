"""The registry of methods. Classes are imported on first use, because most need torch."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from radarshot.arrays import require_torch
from radarshot.exceptions import InvalidParameterError, MissingDependencyError

DEFAULT_METHOD = "matcher"
ENTRY_POINTS = "radarshot.methods"

_BUILT_IN = {
    "matcher": "matcher.method:Matcher",
    "hrrpgraphnet++": "hrrpgraphnet.method:HRRPGraphNetPlusPlus",
    "mfcnet": "mfcnet.method:ResBiLstmMFCNet",
    "maml": "baselines.maml:Maml",
    "maml++": "baselines.maml:MamlPlusPlus",
    "anil": "baselines.maml:Anil",
    "meta-sgd": "baselines.maml:MetaSgd",
    "protonet": "baselines.protonet:ProtoNet",
    "hrrpgraphnet": "baselines.supervised:HRRPGraphNet",
    "cnn": "baselines.supervised:Cnn",
    "lstm": "baselines.supervised:Lstm",
    "gcn": "baselines.supervised:Gcn",
    "gat": "baselines.supervised:Gat",
    "supervised": "baselines.supervised:Supervised",
    "pca-svm": "baselines.classifier:PcaSvm",
    "template": "template:Template",
}


def import_entry_point(name: str, path: str) -> Any:
    """Import the object at `path` ("module:attribute"), which is registered as `name`."""
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == "torch":
            require_torch(name)
        raise MissingDependencyError(
            f"{name} cannot be imported from {path}: {error}. Fix and reinstall its package."
        ) from error


class Registry(Mapping[str, Any]):
    """Maps method names to `Model` subclasses: built-in, registered in this process, or installed."""

    def __init__(self) -> None:
        self.built_in = {name: f"{__package__}.{path}" for name, path in _BUILT_IN.items()}
        self.registered: dict[str, Any] = {}

    @cached_property
    def installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # Slow to import, and built-in methods do not need it.

        return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINTS)}

    def __getitem__(self, name: str) -> Any:
        if name in self.registered:
            return self.registered[name]
        path = self.built_in.get(name) or self.installed[name]
        model_type = import_entry_point(name, path)
        if getattr(model_type, "method", None) != name:
            raise InvalidParameterError(
                f'entry point {name} refers to {path}, which must set method = "{name}".'
            )
        return model_type

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self.registered or name in self.installed

    def __iter__(self) -> Iterator[str]:
        return iter(self.built_in | self.registered | self.installed)

    def __len__(self) -> int:
        return len(list(iter(self)))


METHODS = Registry()
"""The `Model` subclass of every known method, by name."""


def get_method(name: str) -> Any:
    """Return the `Model` subclass of a method, or raise `InvalidParameterError`."""
    if name not in METHODS:
        raise InvalidParameterError(
            f"there is no method {name!r}. Choose from {', '.join(METHODS)}, "
            "or install the method's package, or call radarshot.register_method first."
        )
    return METHODS[name]
