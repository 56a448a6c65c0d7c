"""Paired few-shot evaluation of models, with leakage-free episodes and splits."""

from radarshot.evaluation.results import Evaluation
from radarshot.evaluation.runner import evaluate
from radarshot.evaluation.splits import split

__all__ = ["Evaluation", "evaluate", "split"]
