"""High-frequency scattering: physical optics with shadowing and multiple reflections."""

from radarshot.simulate.optics.sweeps import physical_optics

__all__ = ["physical_optics"]
