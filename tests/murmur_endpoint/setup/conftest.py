import os

import pytest

from murmur_cli.app import main


@pytest.fixture
def murmur(machine, monkeypatch, capsys):
    """Runs the command in this process, in the machine's environment. Returns what it printed."""
    monkeypatch.setattr(os, "environ", machine.environment)
    monkeypatch.chdir(machine.home)

    def run(*arguments, fails_with=None):
        if fails_with is None:
            main(list(map(str, arguments)))
        else:
            with pytest.raises(SystemExit, match=fails_with):
                main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run
