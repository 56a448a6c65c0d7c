"""Parsing method specifications, and validating training data."""

import re

import numpy as np
import pytest
from sklearn.svm import SVC

import radarshot as rs
from radarshot import testing
from radarshot.methods.factory import parse_method


def test_train_rejects_unsupported_domain_and_channel_count():
    with pytest.raises(ValueError, match="mfcnet needs complex frequency sweeps.*FMCW frames"):
        rs.train(testing.example_echoes(domain="fmcw"), "mfcnet")
    with pytest.raises(ValueError, match="mfcnet takes one channel"):
        rs.train(testing.example_echoes(domain="frequency", channels=2), "mfcnet")


@pytest.mark.parametrize("method", ["hrrpgraphnet++", "mfcnet", "cnn", "pca-svm"])
def test_clips_are_rejected_with_method_name(method):
    clips = rs.Echoes(np.random.default_rng(0).random((8, 1, 16, 32)), np.arange(8) % 2, domain="range")
    with pytest.raises(ValueError, match=f"^{re.escape(method)} does not support clips"):
        rs.train(clips, method)
    with pytest.raises(ValueError, match="classifier does not support clips"):
        rs.Recognizer(SVC()).fit(clips)


def test_parse_method_accepts_list_values():
    expected = {"steps": 1, "step_weights": [0, 0.5, 1], "adapt": "head"}
    assert parse_method("maml:steps=1,step_weights=[0,0.5,1],adapt=head") == ("maml", expected)
