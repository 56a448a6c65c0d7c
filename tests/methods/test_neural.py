"""Device selection."""

from types import SimpleNamespace

import pytest
import torch

from radarshot.methods.neural import resolve_device


def test_resolve_device_wraps_local_rank_and_rejects_unknown_device(monkeypatch):
    with pytest.raises(ValueError, match="'tpu9' is not available"):
        resolve_device("tpu9")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "empty", lambda size, device: SimpleNamespace(device=device))
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert resolve_device(None) == "cuda:0"
