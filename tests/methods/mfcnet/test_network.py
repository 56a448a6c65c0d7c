"""The network against the paper's sizes and equations."""

import pytest
import torch

from radarshot.methods.mfcnet.network import (
    Inputs,
    MFCNet,
    compute_entry_weights,
    compute_mode_weights,
    compute_network_cost,
)


@pytest.mark.parametrize(
    ("fusion", "millions"), [("image", 11.34), ("poles", 0.20), ("concatenation", 11.51), ("energy", 11.67)]
)
def test_parameter_and_flop_counts_match_table_2(fusion, millions):
    parameters, multiply_adds = compute_network_cost(MFCNet(9, fusion), 256)
    assert parameters == pytest.approx(1e6 * millions, rel=0.01)
    assert fusion == "poles" or multiply_adds == pytest.approx(2.28e9, rel=0.01)


def test_energy_weights_match_closed_form_and_ignore_padding():
    weights = compute_entry_weights(torch.ones(1, 4), torch.tensor([[0.75, 0.25, 0]]), torch.tensor([2]))
    torch.testing.assert_close(weights[0], 4 * torch.tensor([0.75, 0.75, 0.25, 0.25]).softmax(0))
    torch.testing.assert_close(
        compute_mode_weights(torch.tensor([[0.9, 0.1, 0]])), torch.tensor([[0.75, 0.25, 0]])
    )
    network, image = MFCNet(3, width=4).eval(), torch.ones(1, 16, 16)
    short = network(Inputs(image, torch.tensor([[1.0, 2]]), torch.tensor([[0.6, 0.4]])))
    padded = network(Inputs(image, torch.tensor([[1.0, 2, 9]]), torch.tensor([[0.6, 0.4, 0]])))
    torch.testing.assert_close(short.logits, padded.logits)
