"""The method of moments for perfect conductors, for bodies up to a few wavelengths across."""

from radarshot.simulate.fullwave.sweeps import body_of_revolution, full_wave

__all__ = ["body_of_revolution", "full_wave"]
