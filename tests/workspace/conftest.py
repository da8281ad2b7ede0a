import json
import sys

import pytest

from warmfeed.cli import main


@pytest.fixture
def run(workspace, monkeypatch, capsys):
    """Gives the rows that a command prints for the module's `workspace`, or else its error."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["warmfeed", *map(str, arguments), "-w", str(workspace.path)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return command
