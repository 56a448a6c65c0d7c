import shlex
import sys
from typing import NamedTuple

import pytest

from radarshot.cli import main


class CommandResult(NamedTuple):
    status: int | str
    """0, or the error message."""
    stdout: str
    stderr: str


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["radarshot", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command
