"""Stored signals, and what is kept of each agent that posts or listens."""

import json
from dataclasses import dataclass

from murmur.clock import iso
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.whispers.models import Importance, Whisper

SQL = Statements(__file__, "whispers.sql")

# In place of a repository, for a signal to the whole tenant.
EVERYWHERE = ""


@dataclass(frozen=True, slots=True)
class Signal:
    author_id: str
    number: int
    signal_id: str
    repository: str
    topic: str
    importance: Importance
    content: str
    files: str
    created_at: int

    def shown(self) -> Whisper:
        return Whisper(
            signal_id=self.signal_id,
            author_id=self.author_id,
            content=self.content,
            topic=self.topic,
            importance=self.importance,
            scope="team" if self.repository == EVERYWHERE else "repo",
            files=json.loads(self.files),
            created_at=iso(self.created_at),
        )


@dataclass(frozen=True, slots=True)
class Signaler:
    last_number: int
    posted_at: int
    receives: bool
    wants_nudges: bool
    nudge_minutes: int
    session_key: str
    paused: bool
    began_at: int
    hook_events: int
    nudges: int
    nudged_at: int


async def signaler(tx: Transaction, agent_id: str) -> Signaler:
    """Made at the agent's first look."""
    if found := await tx.first(Signaler, SQL.signaler, agent_id=agent_id):
        return found
    await tx.run(SQL.add_signaler, agent_id=agent_id)
    return await tx.one(Signaler, SQL.signaler, agent_id=agent_id)
