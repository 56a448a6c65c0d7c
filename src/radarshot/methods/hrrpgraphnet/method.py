"""HRRPGraphNet++: a hybrid-graph network, meta-learned with an inner rate for each layer and step.

"HRRPGraphNet++: Dynamic Graph Neural Network with Meta-Learning for Few-Shot HRRP Radar Target
Recognition", Remote Sensing 17(12), 2108, 2025.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn

from radarshot.echoes import Echoes
from radarshot.methods.hrrpgraphnet.network import GraphNet, Pooling
from radarshot.methods.meta_learning.meta import META_PAPER, MetaLearner, MetaSettings

# Eq. 25: the inner learning rates × 1,000, by module and step. The paper gives only their range; the values
# are from the authors' code.
_INNER_RATES = {
    "extractor": (4, 4, 3, 3, 2),
    "positions": (4, 4, 3, 3, 2),
    "attention": (5, 5, 4, 4, 3),
    "graph": (6, 6, 5, 5, 4),
    "pooling": (4, 4, 3, 3, 2),
    "head": (3, 3, 2, 2, 1),
}


class GraphSettings(MetaSettings):
    """The settings of HRRPGraphNet++. `GraphNet` describes those of the network."""

    learning_rate: PositiveFloat = 3e-3
    layer_rates: bool = True
    """Whether the inner rates start from Eq. 25, or from one value for all layers and steps."""
    layers: PositiveInt = 3
    heads: Literal[1, 2, 4, 8, 16] = 4
    mix: float = Field(0.3, ge=0, le=1)
    learn_mix: bool = False
    normalise_static: bool = False
    pooling: Pooling = "attention"
    dropout: float = Field(0.0, ge=0, lt=1)
    positions: bool = True


_PAPER = META_PAPER | {
    "rate_scale": 1.0,
    "learn_rates": False,
    "dropout": 0.1,
    "positions": False,
}


class HRRPGraphNetPlusPlus(MetaLearner):
    """`GraphNet`, trained by Algorithm 1 and enrolled by Algorithm 2."""

    method = "hrrpgraphnet++"
    Settings = GraphSettings
    presets = {"paper": _PAPER}  # noqa: RUF012
    exportable = True
    settings: GraphSettings

    def build_network(self) -> nn.Module:
        names = {"layers", "heads", "mix", "learn_mix", "normalise_static", "pooling", "dropout", "positions"}
        return GraphNet(self.cells, **self.settings.model_dump(include=names))

    def get_inner_rate(self, parameter_name: str, step: int) -> float:
        if not self.settings.layer_rates:
            return super().get_inner_rate(parameter_name, step)
        rates = next(rates for module, rates in _INNER_RATES.items() if module in parameter_name.split("."))
        return rates[min(step, len(rates) - 1)] / 1000

    @torch.no_grad()
    def graph(self, echo: Echoes) -> tuple[np.ndarray, np.ndarray]:
        """Return the network's input profile and the unadapted hybrid graph (Eq. 8, 9) of one echo.

        Args:
            echo: Only the first channel of the first echo is returned.

        Returns:
            The magnitudes, shape (cells,), and the normalized adjacency matrix, shape (cells, cells).
        """
        backbone, profiles = self.prepare_unadapted(echo)
        adjacency = backbone.network.compute_adjacency(profiles[:1, 0])[0]  # type: ignore[operator]
        preparation = self.preprocessor.fit(echo, np.zeros(len(echo), int))
        magnitudes = self.preprocessor.compute_gated_magnitudes(preparation, preparation(echo[:1]))
        return magnitudes[0, 0], adjacency.cpu().numpy()
