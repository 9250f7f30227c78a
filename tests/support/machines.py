"""An agent's machine: a scratch home, a git repository, and nothing of this one's."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from murmur.local.opening import EVERYONE, open_local
from murmur.settings import Settings
from murmur_endpoint.daemon import control
from murmur_endpoint.variables import Surroundings
from tests.support.replicas import MODERN, SdkAgent
from tests.support.teams import Team
from tests.support.waiting import eventually

PROGRAMS = Path(sys.executable).parent
PIPE = asyncio.subprocess.PIPE
POSIX_ONLY = pytest.mark.posix


class Machine:
    def __init__(self, folder):
        self.home = folder.resolve() / "home"
        self.bin = self.home / "bin"
        self.bin.mkdir(parents=True)
        self.store = self.home / ".murmur" / "messages.db"
        self.cache = self.home / ".cache" / "murmur" / "hooks"
        self.environment = {
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "SYSTEMROOT": os.environ.get("SYSTEMROOT", ""),
            "PATH": os.pathsep.join([str(self.bin), os.environ["PATH"]]),
            "MURMUR_MACHINE_ID": "box",
            "MURMUR_DAEMON": "off",
            "MURMUR_HOOK_DEBUG": "1",
            "MURMUR_HOOK_DEBOUNCE_MS": "0",
            "MURMUR_SIGNALS_NUDGE": "off",
            # A busy test machine must not pass for a server that hangs.
            "MURMUR_HOOK_TIMEOUT_MS": "60000",
        }

    def around(self, directory=None, **variables):
        return Surroundings.of({**self.environment, **variables}, directory or self.home)

    def git(self, directory, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        command = ["git", "-C", directory, *identity, *arguments]
        return subprocess.check_output(
            command, env=self.environment, text=True, stderr=subprocess.DEVNULL
        ).strip()

    def repository(self, name="shop", remote="git@example.com:acme/shop.git"):
        root = self.home / name
        (root / "sub").mkdir(parents=True)
        self.git(root, "init", "--initial-branch=main")
        self.git(root, "commit", "--allow-empty", "--message=First")
        if remote:
            self.git(root, "remote", "add", "origin", remote)
        return root

    def worktree(self, root, name):
        self.git(root, "worktree", "add", "-b", name, self.home / name)
        return self.home / name

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def json(self, name):
        return json.loads((self.home / name).read_bytes())

    def files(self):
        """Everything in the home. A folder counts as None."""
        return {
            path: path.read_bytes() if path.is_file() else None for path in self.home.rglob("*")
        }

    async def start(self, program, *arguments, cwd=None, **variables):
        return await asyncio.create_subprocess_exec(
            PROGRAMS / program,
            *map(str, arguments),
            env={**self.environment, **variables},
            cwd=cwd or self.home,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
        )

    async def run(self, program, *arguments, stdin=b"", **options):
        process = await self.start(program, *arguments, **options)
        stdout, stderr = await process.communicate(stdin)
        return subprocess.CompletedProcess(
            program, process.returncode, stdout.decode(), stderr.decode()
        )

    async def hook(self, event, *flags, client="claude", **variables):
        """Its output, parsed, or None if it said nothing."""
        stdin = json.dumps(event, default=str).encode()
        flags = ["--client", client, *(flags or ["--local"])]
        finished = await self.run("murmur-hook", *flags, stdin=stdin, **variables)
        assert (finished.returncode, finished.stderr) == (0, "")
        assert finished.stdout.count("\n") <= 1
        return json.loads(finished.stdout) if finished.stdout else None

    async def use_daemon(self):
        self.environment["MURMUR_DAEMON"] = "on"
        await self.hook({"hook_event_name": "Notification"})
        return await eventually(lambda: control.status(self.environment))

    @asynccontextmanager
    async def stdio_agent(
        self, directory, *arguments, era="legacy", program="murmur-mcp", on_form=None, **variables
    ):
        signals = asyncio.Queue()
        parameters = StdioServerParameters(
            command=str(PROGRAMS / program),
            args=list(arguments),
            env={**self.environment, **variables},
            cwd=directory,
        )
        mode = "auto" if era == MODERN else era
        with (self.home / "stdio.log").open("a") as log:
            transport = stdio_client(parameters, errlog=log)
            handlers = {"message_handler": signals.put, "elicitation_callback": on_form}
            async with Client(transport, mode=mode, **handlers) as client:
                assert (client.protocol_version == MODERN) == (era == MODERN)
                yield SdkAgent(client, signals)


def agent_id_in(output):
    context = output["hookSpecificOutput"]["additionalContext"]
    return context.removeprefix("Your Murmur agent id is ").partition(". ")[0]


@pytest.fixture
async def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    if machine.environment["MURMUR_DAEMON"] == "on":
        control.stop(machine.environment)


@pytest.fixture
async def neighbour(machine):
    """Another process on the machine's local store."""
    async with open_local(machine.store, Settings(), sweeps=False) as service:
        yield Team(service, EVERYONE)
