"""Randomly generated generic targets. They model no real aircraft or vehicle."""

from radarshot.simulate.targets.datasets import (
    PAPER_ELEVATIONS,
    airframe_meshes,
    airframes,
    vehicle_meshes,
    vehicles,
)

__all__ = ["PAPER_ELEVATIONS", "airframe_meshes", "airframes", "vehicle_meshes", "vehicles"]
