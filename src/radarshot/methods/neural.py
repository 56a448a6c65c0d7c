"""The base class of methods that are torch modules."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.methods.base import Model
from radarshot.persistence.atomic import PathLike


class NeuralModel(Model, nn.Module):
    """A `Model` whose weights are its `state_dict`. A subclass implements `fit` and `enrol`.

    `learn` moves the module to the training device, calls `fit`, and moves it back to the CPU.
    """

    def __init__(self, settings: Any) -> None:
        nn.Module.__init__(self)
        Model.__init__(self, settings)

    @classmethod
    def seeded(cls, settings: Any, *arguments: Any) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            return cls(settings, *arguments).eval()

    def learn(self, base: Echoes, checkpoint: PathLike | None = None, device: str | None = None) -> None:
        self.to(resolve_device(device)).fit(base, checkpoint)
        self.cpu().eval()

    @abstractmethod
    def fit(self, base: Echoes, checkpoint: PathLike | None = None) -> None:
        """Train in place on the labeled echoes `base`, on the device that the parameters are on."""

    @property
    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def weights(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def resolve_device(name: str | None) -> torch.device:
    """Return the torch device `name`. The default is a CUDA GPU if there is one, else the CPU.

    Under `torchrun`, GPUs are assigned round-robin by local rank.

    Raises:
        InvalidParameterError: The device is unknown or unavailable.
    """
    if name is None and not torch.cuda.is_available():
        return torch.device("cpu")
    if name in (None, "cuda") and torch.cuda.is_available():
        name = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise InvalidParameterError(
            t"device {name!r} is not available: {cause}. Set {Option('device', 'cpu')}."
        ) from None
