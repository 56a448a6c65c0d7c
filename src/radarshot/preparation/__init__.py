"""Validation and preprocessing: from echoes of any domain to the input of a method."""

from radarshot.preparation.clips import ClipPreparation, PreparedClips
from radarshot.preparation.factory import AnyPreparation, fit_preparation, restore_preparation
from radarshot.preparation.preparation import Preparation, Prepared
from radarshot.preparation.validation import InputValidator, conform_echoes

__all__ = [
    "AnyPreparation",
    "ClipPreparation",
    "InputValidator",
    "Preparation",
    "Prepared",
    "PreparedClips",
    "conform_echoes",
    "fit_preparation",
    "restore_preparation",
]
