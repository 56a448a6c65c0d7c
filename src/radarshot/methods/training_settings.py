"""The settings of every method that trains by gradient descent."""

from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from radarshot.methods.base import Settings

Schedule = Literal["cosine", "constant"]


class TrainingSettings(Settings):
    steps: NonNegativeInt
    """The number of optimizer updates."""
    learning_rate: PositiveFloat
    """The peak of the schedule."""
    schedule: Schedule = "cosine"
    weight_decay: NonNegativeFloat = 0.0
    warm_up: NonNegativeFloat = 0.05
    """The fraction of the steps over which the learning rate rises linearly."""
    clip: PositiveFloat | None = 1.0
    """The maximum gradient norm, or None for no clipping."""
