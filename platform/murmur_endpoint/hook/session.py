"""A host's session as a Murmur agent: the same one after `cd`, a resume or `/clear`."""

import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from murmur.tools.fields import DEFAULT_SESSION
from murmur_endpoint.checkout import Checkout, slug
from murmur_endpoint.files import recall, save
from murmur_endpoint.hook.host import find_host
from murmur_endpoint.hook.invocation import Invocation
from murmur_endpoint.hook.notes import Anchor, digest


@dataclass(frozen=True)
class Session:
    hook: Invocation
    anchor: Anchor

    @classmethod
    def unchanged(cls, hook: Invocation) -> Self | None:
        """The usual case, which runs no git."""
        path = _anchor_path(hook)
        anchor = recall(path, Anchor) if path and hook.name != "SessionStart" else None
        return cls(hook, anchor) if anchor and anchor.checkout.moved_head() is None else None

    @classmethod
    def of(cls, hook: Invocation) -> Self:
        path = _anchor_path(hook)
        anchor = recall(path, Anchor) if path else None
        if anchor is None:
            anchor = _inherited(hook) or _first_anchor(hook)
        elif hook.name == "SessionStart" and anchor.checkout.root.exists():
            anchor.checkout = Checkout.at(anchor.checkout.root, hook.around)
        elif not anchor.checkout.follow_head(hook.around):
            return cls(hook, anchor)
        if path:
            save(path, anchor)
        return cls(hook, anchor)

    @property
    def agent_id(self) -> str:
        return self.hook.around.variables.alias or self.anchor.agent_id

    @property
    def key(self) -> str:
        session_id = self.hook.event.session_id
        return f"hook-{digest(session_id)[:40]}" if session_id else DEFAULT_SESSION

    @property
    def context(self) -> dict[str, str]:
        variables, checkout = self.hook.around.variables, self.anchor.checkout
        return {
            "repository": variables.repository or checkout.repository,
            "branch": variables.branch or checkout.branch,
            "client": self.hook.flags.client,
        }

    @property
    def progress_path(self) -> Path:
        return _note_path(self.hook, f"{digest(self.agent_id)[:12]}.json")

    @property
    def wakes_path(self) -> Path:
        return _note_path(self.hook, f"{digest(self.agent_id)[:12]}.wakes.json")

    @property
    def membership_path(self) -> Path:
        return _note_path(self.hook, f"{digest(self.agent_id, self.key)[:24]}.session.json")

    def registration(self) -> dict[str, object]:
        machine, workspace = _machine(self.hook), _workspace(self.hook, self.anchor.checkout)
        optional = {"role": self.hook.around.variables.role, "model": self.hook.event.model}
        return {
            "agent_id": self.agent_id,
            "session_key": self.key,
            "display_name": f"{self.hook.flags.client} on {machine} ({workspace})",
            "metadata": {
                **self.context,
                "machine": machine,
                "workspace": workspace,
                **{name: value[:200] for name, value in optional.items() if value},
            },
        }

    def bequeath(self) -> None:
        """Leave the agent to the session that `/clear` is about to start in the same host."""
        own, bequest = _anchor_path(self.hook), _bequest_path(self.hook)
        if own and bequest:
            save(bequest, self.anchor)
            # Should this session be resumed too, it must not be its successor's twin.
            save(own, _anchor(self.hook, self.anchor.checkout, "cleared"))


def _first_anchor(hook: Invocation) -> Anchor:
    directory = hook.event.cwd or hook.around.directory
    if hook.name != "SessionStart" and hook.flags.client == "claude":
        # The cache was lost, and the session may have changed directory since it began.
        directory = hook.around.get("CLAUDE_PROJECT_DIR") or directory
    return _anchor(hook, Checkout.at(hook.around.directory / directory, hook.around))


def _anchor(hook: Invocation, checkout: Checkout, *salt: str) -> Anchor:
    session_id = [hook.event.session_id] if hook.event.session_id else []
    tail = digest(str(checkout.root), *session_id, *salt)[:10]
    agent_id = f"{_machine(hook)}:{hook.flags.client}:{_workspace(hook, checkout)}:{tail}"
    return Anchor(agent_id=agent_id, checkout=checkout)


def _inherited(hook: Invocation) -> Anchor | None:
    if hook.event.source != "clear" or (bequest := _bequest_path(hook)) is None:
        return None
    anchor = recall(bequest, Anchor)
    bequest.unlink(missing_ok=True)
    return anchor


def _machine(hook: Invocation) -> str:
    return _id_part(hook.around.variables.machine_id or socket.gethostname(), "machine")


def _workspace(hook: Invocation, checkout: Checkout) -> str:
    return _id_part(hook.around.variables.workspace_id or checkout.root.name, "workspace")


def _id_part(text: str, if_empty: str) -> str:
    return re.sub(r"^[._-]+", "", slug(text, ""))[:50] or if_empty


def _anchor_path(hook: Invocation) -> Path | None:
    session_id = hook.event.session_id
    return _note_path(hook, f"{digest(session_id)[:24]}.anchor.json") if session_id else None


def _bequest_path(hook: Invocation) -> Path | None:
    host = find_host(hook.parent_pid)
    return _note_path(hook, f"{host.pid}.bequest.json") if host else None


def _note_path(hook: Invocation, name: str) -> Path:
    return hook.around.cache / f"{hook.flags.client}-{name}"
