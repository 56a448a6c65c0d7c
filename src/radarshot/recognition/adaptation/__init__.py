"""Unsupervised domain adaptation: carrying enrolled examples over to a new site, day or sensor."""

from radarshot.recognition.adaptation.background import replace_background
from radarshot.recognition.adaptation.recalibration import describe_threshold, recalibrate_rule
from radarshot.recognition.adaptation.support import Adaptation, adapt_support, check_echo_count, is_adaptable

__all__ = [
    "Adaptation",
    "adapt_support",
    "check_echo_count",
    "describe_threshold",
    "is_adaptable",
    "recalibrate_rule",
    "replace_background",
]
