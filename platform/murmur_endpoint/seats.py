"""Where each agent of this machine works: its checkout and, in tmux, its pane."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from murmur.agents.metadata import Whereabouts
from murmur.agents.models import Agent
from murmur_endpoint.destination import Destination
from murmur_endpoint.files import recall, save
from murmur_endpoint.naming import digest
from murmur_endpoint.tmux.panes import Pane
from murmur_endpoint.variables import Surroundings


class Seat(BaseModel):
    agent_id: str
    generation: int
    # As the agent's record had it.
    machine: str | None
    root: Path
    pane: Pane | None = None
    # Selects the nudge's keystroke.
    model: str | None = None
    # Its host's hooks speak for it, and wake it.
    is_hooked: bool = False
    taken_at: float = Field(default_factory=time.time)

    @classmethod
    def of(cls, agent: Agent, root: Path, pane: Pane | None) -> Self:
        return cls(
            agent_id=agent.agent_id,
            generation=agent.generation,
            machine=machine_of(agent),
            root=root,
            pane=pane,
            model=agent.model or Whereabouts.of(agent.metadata).client,
        )


def machine_of(agent: Agent) -> str | None:
    return Whereabouts.of(agent.metadata).machine


@dataclass(frozen=True)
class Seats:
    destination: Destination
    around: Surroundings

    @property
    def folder(self) -> Path:
        return self.around.cache / "seats" / self.destination.key

    def all(self) -> list[Seat]:
        """Those of hooked sessions first, then the newest."""
        found = (recall(path, Seat) for path in self.folder.glob("*.seat"))
        return sorted(filter(None, found), key=lambda seat: (not seat.is_hooked, -seat.taken_at))

    def get(self, agent_id: str) -> Seat | None:
        return recall(self.path(agent_id), Seat)

    def of(self, agent: Agent) -> Seat | None:
        """None if the id has since been registered anew, or on another machine."""
        seat = self.get(agent.agent_id)
        is_same = seat and (seat.generation, seat.machine) == (agent.generation, machine_of(agent))
        return seat if is_same else None

    def in_pane(self, pane: Pane) -> Seat | None:
        return next((seat for seat in self.all() if seat.pane == pane), None)

    def take(self, seat: Seat) -> None:
        """A hooked session that registers by hand as well stays hooked."""
        before = self.get(seat.agent_id)
        if before and before.is_hooked and not seat.is_hooked and before.pane == seat.pane:
            seat = seat.model_copy(update={"is_hooked": True, "model": before.model})
        save(self.path(seat.agent_id), seat)

    def leave(self, agent_id: str) -> None:
        for suffix in (".seat", ".wakes"):
            self.path(agent_id).with_suffix(suffix).unlink(missing_ok=True)

    def path(self, agent_id: str) -> Path:
        return self.folder / f"{digest(agent_id)[:24]}.seat"
