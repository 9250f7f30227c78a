"""The coding host's process, which a waiter must not outlive."""

import psutil

_SHELLS = frozenset(
    {"sh", "ash", "bash", "dash", "zsh", "fish", "ksh", "nu", "cmd", "powershell", "pwsh", "env"}
)


def find_host(parent_pid: int) -> psutil.Process | None:
    """The nearest ancestor that is neither a shell nor a launcher of the hook."""
    try:
        parent = psutil.Process(parent_pid)
        return next((each for each in [parent, *parent.parents()] if not _is_between(each)), None)
    except psutil.Error:
        return None


def is_alive(host: psutil.Process) -> bool:
    try:
        return host.is_running() and host.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _is_between(process: psutil.Process) -> bool:
    # An orphan's parent is init, which would never end.
    if process.pid == 1 and process.name() in ("init", "systemd", "launchd"):
        return True
    name = process.name().lower().removesuffix(".exe")
    return name in _SHELLS or any("murmur-hook" in word for word in process.cmdline()[:2])
