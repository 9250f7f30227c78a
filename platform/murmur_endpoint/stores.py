"""Which store local mode uses."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from murmur.errors import Misconfigured
from murmur_endpoint.variables import Surroundings

KEYCHAIN_SERVICE = "murmur-cloud-database-url"
FILE = Path(".murmur", "messages.db")


def local_store(around: Surroundings, main_worktree: Path) -> Path | str:
    """A SQLite file or a PostgreSQL URL. By default all of a user's worktrees meet in one file."""
    if url := around.get("MURMUR_DATABASE_URL") or _from_keychain(sys.platform):
        return _named_by(url, around)
    if around.variables.db_path:
        return around.path(around.variables.db_path)
    return main_worktree / FILE if (main_worktree / FILE).exists() else around.home / FILE


def _named_by(url: str, around: Surroundings) -> Path | str:
    scheme, _, rest = url.partition(":")
    if scheme.lower() in ("postgres", "postgresql"):
        return f"postgresql:{rest}"
    path = unquote(rest.partition("?")[0].removeprefix("//"))
    if scheme.lower() not in ("sqlite", "file") or not path.strip("/"):
        raise Misconfigured(
            "MURMUR_DATABASE_URL takes postgresql://ROLE:PASSWORD@HOST/DATABASE or "
            "sqlite:///absolute/path.db. Correct or unset it."
        )
    has_drive = path[:1] == "/" and path[2:3] == ":"
    return around.path(path[1:] if has_drive or path.startswith("//") else path)


@cache
def _from_keychain(platform: str) -> str | None:
    if platform != "darwin":
        return None
    command = ["security", "find-generic-password", "-s", KEYCHAIN_SERVICE, "-w"]
    try:
        found = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError:
        return None
    return found.stdout.strip() or None
