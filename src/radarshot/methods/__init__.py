"""Ways of learning, all on one contract."""

from radarshot.methods.array_scorer import ArrayScorer, Comparison
from radarshot.methods.base import LeftOut, Model, Scorer, Scores, Settings
from radarshot.methods.factory import register_method, resolve, train
from radarshot.methods.registry import DEFAULT_METHOD, METHODS

__all__ = [
    "DEFAULT_METHOD",
    "METHODS",
    "ArrayScorer",
    "Comparison",
    "LeftOut",
    "Model",
    "Scorer",
    "Scores",
    "Settings",
    "register_method",
    "resolve",
    "train",
]
