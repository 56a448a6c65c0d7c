"""Res-BiLSTM-MFCNet. Equation numbers are the paper's."""

from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

Fusion = Literal["energy", "plain", "concatenation", "image", "poles"]
Guidance = Literal["modes", "entries"]

# The output size of each encoder.
FEATURES = 256
# The classifier's hidden layer sizes for each fusion, as inferred from Table 2.
_HIDDEN_SIZES = {"energy": (256, 128), "plain": (256, 128), "concatenation": (), "image": (128,), "poles": ()}


class Inputs(NamedTuple):
    images: Tensor
    """Choi-Williams distributions, shape (echoes, size, size)."""
    frequencies: Tensor
    """The poles' scaled imaginary parts by descending energy, shape (echoes, poles)."""
    energies: Tensor
    """The poles' energy fractions, shape (echoes, poles). 0 marks padding."""


class Outputs(NamedTuple):
    logits: Tensor
    features: Tensor
    """The fused features, which are the classifier's input."""
    image_features: Tensor | None
    sequence: Tensor | None
    """The BiLSTM's output for each pole, shape (echoes, poles, FEATURES)."""
    lengths: Tensor
    """The number of poles of each echo."""


class MFCNet(nn.Module):
    """A ResNet-18 on the image, a BiLSTM on the poles, and a classifier on their fused features.

    Args:
        classes: The number of base classes.
        fusion: "energy" weights the concatenated features by the modes' energies; "plain" does not;
            "concatenation" is "plain" with a linear head. "image" and "poles" use one encoder.
        guidance: The interpretation of Eq. 9: see `compute_mode_weights` and `compute_entry_weights`.
        width: The number of channels in the ResNet's first stage.
        depth: The number of BiLSTM layers.
    """

    def __init__(
        self,
        classes: int,
        fusion: Fusion = "energy",
        guidance: Guidance = "modes",
        width: int = 64,
        depth: int = 1,
    ) -> None:
        super().__init__()
        self.guidance = guidance if fusion == "energy" else None
        self.image = None if fusion == "poles" else _build_resnet18(width)
        self.poles = None if fusion == "image" else _PoleEncoder(depth)
        self.feature_count = FEATURES * (1 if fusion in ("image", "poles") else 2)
        sizes = (self.feature_count, *_HIDDEN_SIZES[fusion], classes)
        self.head = nn.Sequential(
            *(part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU()))
        )[:-1]

    def forward(self, inputs: Inputs) -> Outputs:
        lengths = (inputs.energies > 0).sum(1).clamp(min=1)
        image = None if self.image is None else self.image(inputs.images[:, None])
        poles, sequence = (None, None) if self.poles is None else self.poles(inputs.frequencies, lengths)
        if sequence is not None and self.guidance == "modes":
            poles = poles + (
                compute_mode_weights(inputs.energies)[:, : sequence.shape[1], None] * sequence
            ).sum(1)
        features = torch.cat([part for part in (image, poles) if part is not None], 1)
        if self.guidance == "entries":
            features = features * compute_entry_weights(features, inputs.energies, lengths)
        return Outputs(self.head(features), features, image, sequence, lengths)


def compute_network_cost(network: MFCNet, image_size: int, poles: int = 20) -> tuple[int, int]:
    """Return the parameter count, and the multiply-adds for one echo."""
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network.eval()(Inputs(torch.ones(1, image_size, image_size), *torch.ones(2, 1, poles)))
    return sum(weight.numel() for weight in network.parameters()), counter.get_total_flops() // 2


def compute_mode_weights(energies: Tensor) -> Tensor:
    """Eq. 9 as a softmax over the modes of half their log energy, which is their amplitude fraction.

    Eq. 10 then adds the weighted sum of the modes' features to the sequence's features. Both lie in [−1, 1].
    """
    amplitudes = energies.sqrt()
    return amplitudes / amplitudes.sum(1, keepdim=True).clamp(min=1e-9)


def compute_entry_weights(features: Tensor, energies: Tensor, lengths: Tensor) -> Tensor:
    """Eq. 9 as a softmax over the fused features' entries. In training, one entry comes to dominate."""
    feature_count = features.shape[1]
    mode_indices = torch.arange(feature_count, device=features.device) * lengths[:, None] // feature_count
    return feature_count * (energies.gather(1, mode_indices) * features).softmax(1)


class _PoleEncoder(nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(1, 64)
        self.lstm = nn.LSTM(64, FEATURES // 2, depth, batch_first=True, bidirectional=True)

    def forward(self, frequencies: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        embedded = self.embedding(frequencies[..., None])
        sequence, (final_hidden, _) = self.lstm(
            pack_padded_sequence(embedded, lengths.cpu(), True, enforce_sorted=False)
        )
        return torch.cat([final_hidden[-2], final_hidden[-1]], 1), pad_packed_sequence(
            sequence, batch_first=True
        )[0]


def _build_conv_norm(in_channels: int, out_channels: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(out_channels),
    )


class _ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.body = nn.Sequential(
            _build_conv_norm(in_channels, out_channels, 3, stride),
            nn.ReLU(True),
            _build_conv_norm(out_channels, out_channels, 3),
        )
        # Subsample first: oneDNN's strided 1 × 1 convolution corrupts memory with few channels.
        shortcut = (
            () if stride == 1 else (nn.AvgPool2d(1, stride), *_build_conv_norm(in_channels, out_channels, 1))
        )
        self.skip = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x), inplace=True)


def _build_resnet18(width: int) -> nn.Module:
    channels = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    network = nn.Sequential(
        _build_conv_norm(1, width, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        nn.ReLU(),
        *(_ResidualBlock(*pair) for pair in pairwise(channels)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(channels[-1], FEATURES),
    )
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
