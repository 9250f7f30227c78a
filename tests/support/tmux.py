"""A real tmux server of the test's own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from murmur.settings import Settings
from murmur_embedded.programs import Package, installed


class TmuxServer:
    def __init__(self, machine, path):
        self.machine = machine
        self.socket = str(path)

    def __call__(self, *command):
        words = ["tmux", "-u", "-S", self.socket, "-f", os.devnull, *map(str, command)]
        return subprocess.check_output(
            words, env=self.machine.environment, encoding="utf-8"
        ).strip()

    def session(self, name):
        """Its pane writes what is typed to a file. Returns the variables of a shell in it."""
        self.typed_file(name).touch()
        recorder = f"stty raw -echo; exec cat >> '{self.typed_file(name)}'"
        pane = self("new-session", "-d", "-P", "-F", "#{pane_id}", "-s", name, recorder)
        return {"TMUX": f"{self.socket},1,0", "TMUX_PANE": pane}

    def typed_file(self, name):
        return self.machine.home / f"{name}.typed"

    def typed(self, name):
        return self.typed_file(name).read_text()

    def is_running(self):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def option(self, session, name):
        return self("show-options", "-qv", "-t", session, name)


@pytest.fixture(scope="session")
async def tmux_folder():
    if found := shutil.which("tmux"):
        return Path(found).parent
    return await installed(Package("tmux", "3", "PATH"), Settings().tools_dir)


@pytest.fixture
def tmux(machine, tmux_folder):
    machine.environment["PATH"] += os.pathsep + str(tmux_folder)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        server = TmuxServer(machine, Path(folder) / "proj-Web")
        yield server
        subprocess.run(
            [tmux_folder / "tmux", "-S", server.socket, "kill-server"], capture_output=True
        )
