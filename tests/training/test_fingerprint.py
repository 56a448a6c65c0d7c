"""The fingerprint that ties a checkpoint to its training data."""

import pytest

from radarshot.training.fingerprint import hash_echoes


@pytest.mark.parametrize("change", [{"gain": "keep"}, {"domain": "time"}, {"groups": 1}, {"azimuth": 0}])
def test_fingerprint_depends_on_metadata(base, change):
    assert hash_echoes(base.replace(**change)) != hash_echoes(base) == hash_echoes(base.replace())
