"""The only thing that types into a pane. Its text is fixed, and never a message's."""

import time

from murmur.errors import MurmurError
from murmur_endpoint.tmux.panes import Census, Pane, Tmux
from murmur_endpoint.variables import Surroundings

NUDGE_TEXT = "Murmur: check your inbox. Call get_messages."
# Codex and Cursor take an Enter that follows at once for part of a paste.
_SECONDS_BEFORE_ENTER = {"claude": 0.0, "codex": 0.3, "cursor": 0.3}


class NoPane(MurmurError):
    code = "no_pane"

    def __init__(self, agent_id: str) -> None:
        super().__init__(
            f"No tmux pane is recorded for '{agent_id}'. Run `murmur register` in its pane."
        )


class PaneGone(MurmurError):
    code = "pane_gone"

    def __init__(self, agent_id: str) -> None:
        super().__init__(
            f"The pane of '{agent_id}' is gone, or tmux does not answer. `murmur gc` closes "
            "agents whose session has ended."
        )


class OtherMachine(MurmurError):
    code = "other_machine"

    def __init__(self, agent_id: str, machine: str) -> None:
        super().__init__(f"'{agent_id}' runs on {machine}. Nudge it from there, or send it mail.")


def nudge(agent_id: str, pane: Pane, model: str | None, around: Surroundings) -> bool:
    """Returns whether Enter followed. In a program that is not known, it could do anything."""
    tmux, target = Tmux(pane.session.socket, around), ("-t", pane.pane_id)
    if not Census(around).has(pane):
        raise PaneGone(agent_id)
    # In copy mode each letter would be a command.
    tmux.does("copy-mode", "-q", *target)
    if not tmux.does("send-keys", *target, "-l", NUDGE_TEXT):
        raise PaneGone(agent_id)
    pause = _SECONDS_BEFORE_ENTER.get((model or "").lower().partition("-")[0])
    if pause is None:
        return False
    time.sleep(pause)
    return tmux.does("send-keys", *target, "Enter")
