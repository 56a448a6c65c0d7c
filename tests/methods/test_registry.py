"""Registering methods, entry points, and use without torch."""

import os
import subprocess
import sys

import pytest

import radarshot as rs
from radarshot import testing
from radarshot.methods import METHODS
from radarshot.methods.template import Template

PLUGIN = """
from radarshot.methods.template import Template

class Mine(Template):
    method = "mine"
"""

NO_TORCH = """
import sys
sys.modules["torch"] = None
import radarshot as rs
from radarshot import testing
testing.check_method("template")
rs.train(testing.example_echoes(), "maml")
"""


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(METHODS, "registered", {})


def test_subclass_saves_only_after_registration_under_a_new_name(tmp_path):
    class Mine(Template):
        pass

    model = Mine(Mine.Settings())
    with pytest.raises(ValueError, match="name of its own.*register_method"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="name of its own"):
        rs.register_method(Mine)
    Mine.method = "template"
    with pytest.raises(ValueError, match="is a built-in method"):
        rs.register_method(Mine)
    Mine.method = "mine"
    rs.register_method(Mine)
    model.save(tmp_path / "model")
    assert type(rs.Model.load(tmp_path / "model")) is Mine
    METHODS.registered.clear()
    with pytest.raises(ValueError, match="no method 'mine'.*register_method"):
        rs.Model.load(tmp_path / "model")


def test_cli_finds_method_by_entry_point(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (dist_info := tmp_path / "plugin-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text("[radarshot.methods]\nmine = plugin:Mine\n")
    rs.save(testing.example_echoes(), tmp_path / "echoes.h5")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    for line in ("train echoes.h5 --method mine -o model", "evaluate echoes.h5 --model mine --episodes 2"):
        command = [sys.executable, "-m", "radarshot", *line.split()]
        output = subprocess.check_output(
            command, stderr=subprocess.STDOUT, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, text=True
        )
        assert "mine" in output


def test_without_torch_template_works_and_neural_method_raises_install_hint():
    stderr = subprocess.run([sys.executable, "-c", NO_TORCH], capture_output=True, text=True).stderr
    assert "maml needs PyTorch" in stderr.splitlines()[-1]
    assert "whl/cpu" in stderr


@pytest.mark.parametrize("command", ["pretrain", "reproduce mfcnet"])
def test_without_torch_training_command_prints_install_hint(command, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from radarshot.cli import main; main()"
    arguments = [*command.split(), "-o", tmp_path / "output"]
    error = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True).stderr
    assert error.startswith("Error: ")
    assert "needs PyTorch" in error


@pytest.mark.parametrize("path", ["no_such_package:Mine", "json:Mine"])
def test_broken_entry_point_error_names_method_and_path(path, monkeypatch):
    monkeypatch.setattr(METHODS, "installed", {"mine": path})
    with pytest.raises(ValueError, match=f"mine cannot be imported from {path}"):
        rs.Recognizer("mine").fit(testing.example_echoes())
