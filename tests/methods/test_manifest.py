"""Setting names and weight keys are part of the file format.

`manifest.json` lists them for each built-in method. Changing an entry requires a migration in
`persistence/migrations.py`, so that saved models still load.
"""

import json
from pathlib import Path

import pytest

import radarshot as rs
from radarshot.methods import METHODS

MANIFEST = json.loads(Path(__file__).with_name("manifest.json").read_text())


def describe_method(specification):
    """Return the setting names and weight keys of the method, for a specification like "name:setting=1"."""
    name, settings = rs.methods.factory.parse_method(specification)
    base = rs.testing.example_echoes(3, 12, domain="frequency" if name == "mfcnet" else "range")
    model_type = METHODS[name]
    model = model_type.initial(model_type.Settings(**settings), base)
    return {"settings": sorted(model.serialize()[0]["settings"]), "weights": sorted(model.weights())}


def test_manifest_lists_every_built_in_method():
    assert set(METHODS.built_in) <= set(MANIFEST)


@pytest.mark.parametrize("specification", MANIFEST)
def test_setting_names_and_weight_keys_match_manifest(specification):
    expected = {part: names.split() for part, names in MANIFEST[specification].items()}
    assert describe_method(specification) == expected
