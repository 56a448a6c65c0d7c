import inspect
from functools import cached_property

import pytest

import radarshot as rs


def list_callables(value):
    """Return `value` and, for a class, its public methods and property getters."""
    members = inspect.getmembers(value) if inspect.isclass(value) else []
    candidates = [value]
    for name, member in members:
        if not name.startswith("_"):
            getter = member.func if isinstance(member, cached_property) else getattr(member, "fget", None)
            candidates.append(getter or member)
    # Some built-in methods, such as those inherited from tuple, have no signature.
    return [item for item in candidates if callable(item) and not inspect.ismethoddescriptor(item)]


@pytest.mark.parametrize("package", [None, *rs._PACKAGES])
def test_signatures_of_public_names_resolve(package):
    module = rs if package is None else getattr(rs, package)
    callables = [item for name in module.__all__ for item in list_callables(getattr(module, name))]
    assert callables
    for item in callables:
        assert isinstance(inspect.signature(item), inspect.Signature)
