"""The default method: feature groups combined by a gated head, pretrained on simulation."""

from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from radarshot.arrays import require_torch, select_by_prefix
from radarshot.dsp.sweeps import is_wideband
from radarshot.echoes import Echoes
from radarshot.exceptions import InputMismatchError, InvalidInputError, Option
from radarshot.features import encoder
from radarshot.methods.base import Model
from radarshot.methods.matcher.distances import concatenate_standardized
from radarshot.methods.matcher.extractor import FeatureExtractor
from radarshot.methods.matcher.head import SCENE_WEIGHT
from radarshot.methods.matcher.motion_extractor import MotionExtractor
from radarshot.methods.matcher.scorer import MatcherScorer
from radarshot.methods.training_settings import TrainingSettings
from radarshot.persistence.atomic import PathLike
from radarshot.persistence.tensors import read_tensors

Domain = Literal["profiles", "resonance", "motion"]


class MatcherSettings(TrainingSettings):
    """The matcher's hyperparameters. All but `domain` and `cells` apply only to fine-tuning."""

    domain: Domain | None = None
    """Selects the pretrained weights. By default "motion" for clips, and "resonance" for wideband sweeps."""
    steps: int = Field(120, ge=0)
    learning_rate: PositiveFloat = 3e-3
    stretch: NonNegativeFloat = 0.08
    """The strength of the random warping that turns base classes into new ones."""
    blend: float = Field(0.5, gt=0, le=1)
    """Interpolates from the pretrained weights (0) to the fine-tuned ones (1), which overfit few classes."""
    cells: int = Field(128, ge=8, le=512, multiple_of=encoder.STRIDE)
    """The encoder's input length. The shipped weights were trained at 128."""
    ways: int | None = Field(None, ge=2, le=50)
    shots: int | None = Field(None, ge=1, le=50)
    """By default, `ways` and `shots` vary between training episodes."""


class Matcher(Model):
    """A pretrained encoder and head, whose weights are named "encoder.*" and "head.*"."""

    method = "matcher"
    Settings = MatcherSettings
    needs_training = False
    exportable = True
    supports_clips = True
    settings: MatcherSettings

    def __init__(self, settings: MatcherSettings) -> None:
        super().__init__(settings)
        self._weights: dict[str, np.ndarray] = {}

    @classmethod
    def initial(cls, settings: Any, base: Echoes | None = None) -> Self:
        if settings.domain is None and base is not None:
            settings = settings.model_copy(update={"domain": _select_domain(base)})
        model = cls(settings)
        model.load_weights({})
        return model

    def suited_to(self, echoes: Echoes) -> Model:
        super().suited_to(echoes)
        if self.settings.domain is not None and echoes.is_clip != (self.settings.domain == "motion"):
            raise InputMismatchError(
                t"This matcher has {Option('domain', self.settings.domain)}, but these echoes are "
                t"{'clips' if echoes.is_clip else 'static'}. Use the default matcher, which takes both."
            )
        if self.settings.domain is not None or _select_domain(echoes) == "profiles":
            return self
        model = self.initial(self.settings, echoes)
        model.memo = self.memo
        return model

    def weights(self) -> dict[str, np.ndarray]:
        return dict(self._weights)

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Set the weights. If `weights` has no encoder or no head, the shipped one is used."""
        components = tuple({name.split(".")[0] for name in weights})
        shipped = _load_shipped_weights(self.settings.domain or "profiles")
        missing = {name: value for name, value in shipped.items() if not name.startswith(components)}
        if components == ("encoder",):  # The shipped head cannot read another encoder's embedding.
            missing[f"head.{SCENE_WEIGHT}"] = 0 * missing[f"head.{SCENE_WEIGHT}"]
        self._weights = missing | dict(weights)
        self.__dict__.pop("_extractor", None)

    def learn(self, base: Echoes, checkpoint: PathLike | None = None, device: str | None = None) -> None:
        if base.is_clip:
            raise InvalidInputError("matcher cannot be fine-tuned on clips. Enroll them without training.")
        require_torch("Training")
        from radarshot.methods.matcher.fine_tuning import fine_tune

        weights, self.losses = fine_tune(self._weights, self.settings, base, checkpoint, device)
        self.base_targets = [str(name) for name in np.unique(np.asarray(base.labels))]
        self.load_weights(weights)

    def enrol(self, support: Echoes, targets: np.ndarray) -> MatcherScorer:
        return MatcherScorer.enroll(self.extractor, self.head_weights, support, targets)

    def restored(
        self, support: Echoes, targets: np.ndarray, state: Mapping[str, np.ndarray]
    ) -> MatcherScorer:
        return MatcherScorer.from_state(state, self.extractor, self.head_weights)

    def embed(self, echoes: Echoes) -> np.ndarray:
        extractor = self.suited_to(echoes).extractor  # type: ignore[attr-defined]
        sample = echoes[:: 1 + len(echoes) // 500]
        preparation = extractor.fit_preprocessing(sample, np.zeros(len(sample), int))
        return concatenate_standardized(extractor.extract_all(echoes, preparation))

    @property
    def resonance(self) -> bool:
        """Whether it uses the weights for wideband sweeps."""
        return self.settings.domain == "resonance"

    @property
    def head_weights(self) -> dict[str, np.ndarray]:
        return select_by_prefix(self._weights, "head")

    @property
    def extractor(self) -> FeatureExtractor:
        return self._extractor.with_cache(self.memo)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        weights = select_by_prefix(self._weights, "encoder")
        if self.settings.domain == "motion":
            return MotionExtractor(weights)
        return FeatureExtractor(weights, self.settings.cells)


def _select_domain(echoes: Echoes) -> Domain:
    return "motion" if echoes.is_clip else "resonance" if is_wideband(echoes) else "profiles"


@cache
def _load_shipped_weights(domain: Domain) -> dict[str, np.ndarray]:
    with read_tensors(Path(__file__).with_name(f"{domain}.safetensors"), "model") as (_, tensors):
        weights = select_by_prefix(tensors, "model")
    if domain == "motion":  # Its file has only an encoder, and it shares the head for profiles.
        weights |= {
            name: value
            for name, value in _load_shipped_weights("profiles").items()
            if name.startswith("head.")
        }
    return weights
