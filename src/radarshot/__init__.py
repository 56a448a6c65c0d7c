"""Recognize radar targets from a few examples."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, as torch and numba take seconds to load.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_PACKAGES = (
    "dsp",
    "evaluation",
    "exceptions",
    "io",
    "methods",
    "recognition",
    "simulate",
    "studies",
    "testing",
)
__all__ = [name for name in _names if name not in _PACKAGES]
