"""The validated frequencies, aspect angles and polarizations of a simulation."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.utils.limits import MAX_CELLS, MAX_ECHOES, check_limit

POLARIZATIONS = ("HH", "HV", "VH", "VV")
# Replaces an all-zero sweep, such as a sphere's cross-polarized one, which `Echoes` would reject.
_NULL_AMPLITUDE = 1e-15


class MeasurementGrid:
    """The monostatic measurements to simulate. The arguments are those of `physical_optics`."""

    def __init__(
        self,
        frequency: ArrayLike,
        azimuth: ArrayLike,
        elevation: ArrayLike,
        polarization: str | Sequence[str],
    ) -> None:
        self.frequency = np.asarray(frequency, float).reshape(-1)
        check_limit(len(self.frequency), MAX_CELLS, "frequencies", "Ask for fewer.")
        steps = np.diff(self.frequency, prepend=0)
        if not (len(steps) and np.isfinite(steps).all() and (steps > 0).all()):
            raise InvalidParameterError(
                f"Frequencies must be in Hz, above zero and ascending; got {self.frequency}."
            )
        try:
            azimuths, elevations = np.broadcast_arrays(
                np.asarray(azimuth, float), np.asarray(elevation, float)
            )
        except ValueError:
            raise InvalidParameterError(
                t"{Option('elevation')} must be one number, or one for each azimuth. Pass elevation[:, "
                t"None] for all pairs."
            ) from None
        check_limit(azimuths.size, MAX_ECHOES, "views", "Ask for fewer angles.")
        if not (azimuths.size and np.isfinite(azimuths).all() and (np.abs(elevations) <= 90).all()):
            raise InvalidParameterError(
                t"Give at least one view, in degrees: a finite {Option('azimuth')}, and an "
                t"{Option('elevation')} from -90 to 90."
            )
        self.azimuth, self.elevation = azimuths.flatten(), elevations.flatten()
        names = [polarization] if isinstance(polarization, str) else polarization
        self.polarizations = tuple(name.upper() for name in names)
        if not names or not set(self.polarizations) <= set(POLARIZATIONS):
            raise InvalidParameterError(
                t"Unknown {Option('polarization')} {', '.join(names)!r}. Choose from "
                t"{', '.join(POLARIZATIONS)}."
            )

    def to_echoes(self, sweeps: np.ndarray, labels: Sequence[str] | None, solver: str) -> Echoes:
        """Flatten `sweeps` (targets, views, polarizations, frequencies) to one echo per row."""
        if not len(sweeps):
            raise InvalidInputError("There is no body to simulate. Give at least one.")
        values = sweeps.reshape(-1, len(self.frequency))
        values[~values.any(1)] = _NULL_AMPLITUDE
        view_count, polarization_count = len(self.azimuth), len(self.polarizations)
        return Echoes(
            values,
            None if labels is None else np.repeat(labels, view_count * polarization_count),
            frequency=self.frequency,
            polarization=np.resize(self.polarizations, len(values)),
            azimuth=np.resize(self.azimuth.repeat(polarization_count), len(values)),
            elevation=np.resize(self.elevation.repeat(polarization_count), len(values)),
            notes={"solver": solver},
        )
