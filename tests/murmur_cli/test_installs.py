"""The distribution works away from its checkout."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from murmur.guide.sections import WHEEL_NAME
from murmur.revision import build_revision
from murmur.version import __version__

UV = os.environ.get("UV") or shutil.which("uv")


def run(*command, cwd):
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory, pytestconfig):
    """The working tree as it is now, committed in a repository of its own."""
    assert UV, "uv is not on PATH: run the tests with `make test`"
    root, copy = pytestconfig.rootpath, tmp_path_factory.mktemp("repository")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "tests", "dist")
    shutil.copytree(root, copy, ignore=ignored, dirs_exist_ok=True)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]):
        run(*git, *arguments, cwd=copy)
    run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", "pins.txt", cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git", "download"])
async def test_an_install_serves(source, repository, tmp_path, commands, plain_agent, replica):
    requirement = f"git+file://{repository}"
    revision = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    if source == "wheel":
        run(UV, "build", "--out-dir", tmp_path, cwd=repository)
        (requirement,) = tmp_path.glob("*.whl")
    if source == "download":
        requirement = f"{replica.origin}/downloads/{WHEEL_NAME}"
        revision = build_revision()
    run(UV, "venv", "--python", sys.executable, "installed", cwd=tmp_path)
    pins = repository / "pins.txt"
    install = [UV, "pip", "install", "--python", "installed", "-c", pins, requirement]
    await asyncio.to_thread(run, *install, cwd=tmp_path)

    served = await commands.serve(program=tmp_path / "installed" / "bin" / "murmur")

    agent = plain_agent(served.origin, commands.token())
    assert (await agent.http.get("/version")).json() == {
        "version": __version__,
        "revision": revision,
    }
    await agent.join("ada")
    assert (await agent.send("ada", "ada"))["status"] == "stored"
    assert (await agent.get_setup_guide())["sections"]
    await served.until_it_prints("worker.ready")
    assert (await agent.http.get("/downloads")).text.endswith(f"{WHEEL_NAME}\n")
