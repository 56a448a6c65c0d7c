"""Semi-supervised and active learning by label propagation on a nearest-neighbor graph."""

from radarshot.recognition.semi_supervised.pool import Pool
from radarshot.recognition.semi_supervised.pseudo_labels import Guesses, NewTarget, assign_pseudo_labels

__all__ = ["Guesses", "NewTarget", "Pool", "assign_pseudo_labels"]
