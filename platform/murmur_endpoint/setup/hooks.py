"""Murmur's hooks in a host's file. Codex ties approval to content and position, so none moves."""

import re
import shlex
import sys
from pathlib import Path

from pydantic import JsonValue

from murmur_endpoint.hook.edits import EDITING_TOOLS
from murmur_endpoint.setup.entries import Entry, Wish
from murmur_endpoint.setup.json_editor import Keys
from murmur_endpoint.setup.json_file import JsonFile
from murmur_endpoint.setup.plan import Plan

EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd")
TIMEOUT_SECONDS = 5
# Codex allows no more, and would warn at every start.
CODEX_SESSION_END_SECONDS = 3
WAITER_SECONDS = 7 * 86_400

_OURS = re.compile(
    r"""\s*(?:env\s+)?(?:\w+=(?:"[^"]*"|'[^']*'|\S*)\s+)*"""
    r"""(?:"[^"]*[/\\]|'[^']*[/\\]|["']|\S*[/\\])?"""
    r"""murmur(?:-hook|(?:\.exe)?["']? hook)(?:\.exe)?["']?(?:\s|$)"""
)


def wanted_hooks(host: str, wish: Wish) -> dict[str, list[Entry]]:
    program = wish.hook_executable.as_posix()
    store = ["--url", wish.url] if wish.url else ["--local"]
    options = [flag for flag, is_on in (("--drain", wish.drain), ("--wake", wish.wake)) if is_on]
    vault = ["--e2ee", *wish.proxy.vault_flags] if wish.proxy else []
    words = [program, "--client", host, *store, *vault, *options]
    hooks = {event: [_handler(words, TIMEOUT_SECONDS)] for event in EVENTS}
    if host == "codex":
        hooks["SessionEnd"] = [_handler(words, CODEX_SESSION_END_SECONDS)]
    if wish.wake:
        waiter = _handler(
            [*words, "--waiter"], WAITER_SECONDS if host == "claude" else TIMEOUT_SECONDS
        )
        hooks["Stop"].append({**waiter, "asyncRewake": True} if host == "claude" else waiter)
    return hooks


def place_hooks(
    plan: Plan, host: str, path: Path, wanted: dict[str, list[Entry]], programs: list[str]
) -> None:
    """With nothing wanted, this removes them. `programs` count as murmur-hook."""
    file = JsonFile(plan, path)
    for event in dict.fromkeys([*wanted, *file.object_at(("hooks",))]):
        if event not in wanted and not isinstance(file.get(("hooks", event)), list):
            continue
        handlers, places = wanted.get(event, []), _places(file, event, programs)
        for place, handler in zip(places, handlers, strict=False):
            file.put(place, handler)
        for place in reversed(places[len(handlers) :]):
            is_alone = len(file.list_at(place[:-1])) == 1
            file.take_out(place[:-2] if is_alone else place)
        for handler in handlers[len(places) :]:
            groups = file.list_at(("hooks", event))
            only = {"matcher": "|".join(EDITING_TOOLS[host])} if event == "PreToolUse" else {}
            file.put(("hooks", event, len(groups)), {**only, "hooks": [handler]})


def installed_commands(plan: Plan, path: Path, programs: list[str]) -> dict[str, str]:
    """For each event that has a hook of ours, its command."""
    file = JsonFile(plan, path)
    places = {event: _places(file, event, programs) for event in EVENTS}
    return {
        event: str(file.get((*found[0], "command"))) for event, found in places.items() if found
    }


def shell_line(words: list[str], platform: str = sys.platform) -> str:
    """On Windows, double quotes are what both cmd and Git Bash understand."""
    if platform != "win32":
        return shlex.join(words)
    return " ".join(word if re.fullmatch(r"[\w@+:./-]+", word) else f'"{word}"' for word in words)


def _handler(words: list[str], seconds: int) -> Entry:
    return {"type": "command", "command": shell_line(words), "timeout": seconds}


def _places(file: JsonFile, event: str, programs: list[str]) -> list[Keys]:
    places: list[Keys] = []
    for number, group in enumerate(file.list_at(("hooks", event))):
        handlers = group.get("hooks") if isinstance(group, dict) else None
        for position, handler in enumerate(handlers if isinstance(handlers, list) else []):
            if _is_ours(handler, programs):
                places.append(("hooks", event, number, "hooks", position))
    return places


def _is_ours(handler: JsonValue, programs: list[str]) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    starts = tuple(shell_line([program, "--client"]) for program in programs)
    return isinstance(command, str) and bool(_OURS.match(command) or command.startswith(starts))
