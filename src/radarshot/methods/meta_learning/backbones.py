"""Backbones: networks from profiles (echoes, cells) to features (echoes, ...), and their registry."""

import copy
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Annotated, Self

import torch
from pydantic import AfterValidator
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.modules.batchnorm import _BatchNorm

from radarshot.exceptions import InvalidParameterError
from radarshot.methods.registry import import_entry_point
from radarshot.networks.layers import SupportNorm, measure_footprint

# Maps the number of cells to a network.
NetworkFactory = Callable[[int], nn.Module]

ENTRY_POINTS = "radarshot.backbones"
BUILT_IN = {
    "conv4": "baselines.networks:build_conv4",
    "cnn": "baselines.networks:build_cnn",
    "lstm": "baselines.networks:LstmNet",
    "gcn": "baselines.networks:StaticGraphNet",
    "gat": "baselines.networks:build_gat",
    "hrrpgraphnet": "baselines.networks:AmplitudeGraphNet",
    "hrrpgraphnet++": "hrrpgraphnet.network:GraphNet",
    "hrrpgraphnet++-normalised": "hrrpgraphnet.network:build_row_normalized_network",
}
REGISTERED: dict[str, NetworkFactory] = {}


def register_backbone(name: str, build: NetworkFactory) -> None:
    """Register a network in this process, for the setting `backbone=name` of the neural profile methods.

    For other processes, such as the commands, declare `build` in the entry-point group `radarshot.backbones`.

    Args:
        name: The value of the `backbone` setting. It is saved in model files.
        build: Maps the number of cells to a module from (echoes, cells) to (echoes, ...). The module's batch
            normalization layers are replaced by layers that use the support set's statistics.

    Raises:
        InvalidParameterError: `name` is a built-in backbone, or `build` is not a factory function.

    Example:
        >>> rs.register_backbone("linear", lambda cells: torch.nn.Linear(cells, 64))
        >>> model = rs.train(base, "protonet", backbone="linear")
    """
    if name in BUILT_IN:
        raise InvalidParameterError(f"name={name!r} is a built-in backbone. Use another name.")
    if isinstance(build, nn.Module) or not callable(build):
        raise InvalidParameterError(
            f"`build` must be a function such as `lambda cells: nn.Linear(cells, 64)`, "
            f"not a {type(build).__name__}."
        )
    REGISTERED[name] = build


def get_builder(name: str) -> NetworkFactory:
    """Return the factory of a built-in, registered or installed backbone."""
    if name in BUILT_IN:
        return resolve_name(f"radarshot.methods.{BUILT_IN[name]}")
    if name in REGISTERED:
        return REGISTERED[name]
    installed = entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        names = ", ".join([*BUILT_IN, *REGISTERED, *installed.names])
        raise InvalidParameterError(f"choose from {names}, or call register_backbone({name!r}, ...) first")
    return import_entry_point(name, installed[name].value)


def _validate_name(name: str) -> str:
    get_builder(name)
    return name


BackboneName = Annotated[str, AfterValidator(_validate_name)]


def build_named_network(name: str, cells: int) -> nn.Module:
    build = get_builder(name)
    return build(cells) if name in BUILT_IN else _UserNetwork(name, build, cells)


class Backbone(nn.Module):
    """Maps profiles (echoes, channels, cells) to features (echoes, channels × feature_count).

    The channels share one network. With `unit_length`, the concatenated features are L2-normalized.
    """

    def __init__(self, network: nn.Module, cells: int, unit_length: bool = True) -> None:
        super().__init__()
        self.network, self.cells, self.unit_length = network, cells, unit_length
        self.feature_count, self.bytes_per_profile = measure_footprint(self, cells)
        self.supports_vmap: bool = getattr(network, "supports_vmap", True)
        """Whether `vmap` can evaluate it for several tasks in one call."""

    def forward(self, profiles: Tensor) -> Tensor:
        features = self.network(profiles.reshape(-1, self.cells)).reshape(profiles.shape[0], -1)
        if not self.unit_length:
            return features
        return features * (features.square().sum(-1, keepdim=True) + 1e-8).rsqrt()

    @torch.no_grad()
    def check_batch_independence(self) -> None:
        """Raise if an echo's features depend on the rest of its batch, which would bias evaluations."""
        profiles = torch.rand(3, 1, self.cells, generator=torch.Generator().manual_seed(0))

        def embed_second(first_index: int) -> Tensor:
            with torch.random.fork_rng(devices=[]):
                return self(profiles[[first_index, 2]])[1]

        if not torch.allclose(embed_second(0), embed_second(1), atol=1e-6, equal_nan=True):
            raise InvalidParameterError(
                "The backbone's output for one echo depends on the other echoes of the batch. The batch "
                "axis is the first: set batch_first=True in its attention and recurrent layers."
            )

    def copy_frozen(self, tensors: Mapping[str, Tensor]) -> Self:
        """Return a copy for inference, in which `tensors` replace the parameters and buffers by name."""
        frozen = copy.deepcopy(self).eval().requires_grad_(False)
        for name, value in (*frozen.named_parameters(), *frozen.named_buffers()):
            value.copy_(tensors.get(name, value).detach())
        return frozen


class _UserNetwork(nn.Sequential):
    """Wraps a user's network so that it has second derivatives and uses the support set's statistics."""

    supports_vmap = False  # Not every torch layer has a batching rule.

    def __init__(self, name: str, build: NetworkFactory, cells: int) -> None:
        try:
            network = build(cells).eval()
            with torch.no_grad():
                features = network(torch.ones(2, cells))
        except (RuntimeError, ValueError, TypeError, AttributeError) as error:
            raise InvalidParameterError(
                f"backbone={name!r} must be a function from the cell count to a module that accepts "
                f"a tensor of shape (echoes, {cells}): {error}"
            ) from error
        if not isinstance(features, Tensor):
            raise InvalidParameterError(
                f"backbone={name!r} must return one tensor, not a {type(features).__name__}. "
                "Return the first output of an attention or recurrent layer."
            )
        # `build` may return the same pretrained instance each time, and models must not share weights.
        super().__init__(copy.deepcopy(network))
        for path, layer in list(self.named_modules()):
            if isinstance(layer, _BatchNorm):
                self.set_submodule(path, _ChannelsFirstNorm(layer))

    def forward(self, profiles: Tensor) -> Tensor:
        # The fused kernels of attention and of recurrent layers have no second derivatives.
        with sdpa_kernel(SDPBackend.MATH), torch.backends.cudnn.flags(enabled=False):
            return super().forward(profiles)


class _ChannelsFirstNorm(SupportNorm):
    """Replaces a torch batch normalization layer, and keeps its learned scale and shift."""

    def __init__(self, layer: _BatchNorm) -> None:
        super().__init__(layer.num_features)
        if layer.affine:
            self.weight, self.bias = layer.weight, layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)
