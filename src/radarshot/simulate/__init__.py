"""Simulated echoes: built-in sets of generic targets, and scattering solvers for triangle meshes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
