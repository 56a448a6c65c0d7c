import numpy as np
import pytest

import radarshot as rs
from radarshot.cli.filters import select_echoes


def test_filters_select_rows_and_reject_invalid_conditions():
    echoes = rs.Echoes(np.eye(4), list("aabb"), groups=[1.0, 2, 3, 1], azimuth=[355, 0.2, 10, 40])

    def select_rows(*conditions):
        return np.flatnonzero(select_echoes(echoes, list(conditions), "--where")).tolist()

    assert select_rows("azimuth=350:10") == select_rows("azimuth=-10:10") == [0, 1, 2]
    assert select_rows("azimuth=0") == [1]
    assert select_rows("azimuth=0:360") == [0, 1, 2, 3]
    assert select_rows("group=1,3", "label=b") == [2, 3]
    for conditions, message in {
        ("azimuth=0.0",): "The values are 0.2, 10, 40, 355",
        ("azimuth=nan",): "An angle is a number",
        ("elevation=15",): "have no elevation",
        ("day=1",): "The fields are",
        ("group=2", "label=b"): "No echo has both",
    }.items():
        with pytest.raises(ValueError, match=message):
            select_rows(*conditions)
