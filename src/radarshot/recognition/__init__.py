"""Open-set recognition on top of a method. `Recognizer` is not imported here, as it loads scikit-learn."""

from radarshot.recognition.accuracy_estimate import Expectation
from radarshot.recognition.adaptation import Adaptation
from radarshot.recognition.drift import Drift
from radarshot.recognition.gallery import Gallery
from radarshot.recognition.identification import Identification
from radarshot.recognition.open_set import FALSE_REJECTION, Threshold
from radarshot.recognition.semi_supervised import Guesses, NewTarget

__all__ = [
    "FALSE_REJECTION",
    "Adaptation",
    "Drift",
    "Expectation",
    "Gallery",
    "Guesses",
    "Identification",
    "NewTarget",
    "Threshold",
]
