import json

import numpy as np
from typer.testing import CliRunner

import radarshot as rs
from radarshot.cli import app


def test_support_filters_match_python_api(novel, tmp_path):
    echoes = novel.replace(elevation=np.resize([15.1, 16.9], len(novel)))
    low, high = echoes[::2], echoes[1::2]
    for name, part in {"both": echoes, "low": low, "high": high}.items():
        rs.save(part, tmp_path / f"{name}.h5")
    expected = rs.evaluate(low, "template", (2, 3), 2, 3, 5, support=high, unknown=1, support_snr="same")
    for arguments in (
        "both.h5 --support-where elevation=17",
        "both.h5 --support-where elevation=17 --where elevation=15",
        "low.h5 --support high.h5",
    ):
        words = [str(tmp_path / word) if word.endswith(".h5") else word for word in arguments.split()]
        options = "--model template --ways 2,3 --shots 2 --episodes 3 --snr 5 --support-snr same --unknown"
        printed = CliRunner().invoke(app, ["evaluate", *words, *options.split(), "--json"]).stdout
        assert json.loads(printed)["results"] == expected.to_dict()["results"]
