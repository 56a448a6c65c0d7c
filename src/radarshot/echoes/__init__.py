"""The `Echoes` data type and its input specification."""

from radarshot.echoes.axis import DOMAINS, SPEED_OF_LIGHT, Axis, DomainProperties
from radarshot.echoes.calibration import Calibration
from radarshot.echoes.echoes import GAINS, PER_ECHO, Echoes
from radarshot.echoes.sources import split_clip_source, strip_row_suffix
from radarshot.echoes.spec import InputSpec, SlowTime

__all__ = [
    "DOMAINS",
    "GAINS",
    "PER_ECHO",
    "SPEED_OF_LIGHT",
    "Axis",
    "Calibration",
    "DomainProperties",
    "Echoes",
    "InputSpec",
    "SlowTime",
    "split_clip_source",
    "strip_row_suffix",
]
