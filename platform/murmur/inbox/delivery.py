"""One text into several inboxes, within the transaction that gives the reason for it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Self

from murmur.agents.identity import Identity
from murmur.agents.names import SYSTEM_SENDER
from murmur.clock import SECOND
from murmur.errors import Raced
from murmur.ids import new_id
from murmur.inbox.models import Intent
from murmur.settings import Settings
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tenancy.principal import Authority
from murmur.tools.context import ContextSource, RecordedContext, known_context

SQL = Statements(__file__, "delivery.sql")


@dataclass(frozen=True, slots=True)
class Author:
    agent_id: str
    generation: int
    authority: Authority
    context: RecordedContext

    @classmethod
    def of(cls, agent: Identity, connection: ContextSource) -> Self:
        context = known_context(connection, agent)
        return cls(agent.agent_id, agent.generation, agent.authority, context)


MURMUR = Author(SYSTEM_SENDER, 1, "peer", RecordedContext())


@dataclass(frozen=True, slots=True)
class Letter:
    author: Author
    thread_id: str
    content: str
    subject: str | None = None
    ref: str | None = None
    intent: Intent | None = None
    # A task's letter is a copy of an entry that the task keeps itself.
    kind: Literal["reply", "task", "notice"] = "notice"
    entry_id: str = field(default_factory=new_id)


@dataclass(frozen=True, slots=True)
class _Inbox:
    agent_id: str
    identity_id: str
    last_sequence: int


def expiry(settings: Settings, now: int) -> int:
    return now + settings.message_retention_seconds * SECOND


async def deliver(
    tx: Transaction, settings: Settings, letter: Letter, recipients: Collection[str]
) -> list[str]:
    """To those that are open, other than its author. Returns them. The quota is the caller's."""
    others = [agent_id for agent_id in recipients if agent_id != letter.author.agent_id]
    return await _store(tx, settings, letter, others) if others else []


async def keep_for_author(tx: Transaction, settings: Settings, letter: Letter) -> None:
    """One that reaches nobody still belongs to its thread, as mail that its author has read."""
    await _store(tx, settings, letter, [letter.author.agent_id], read_at=tx.now)


async def _store(
    tx: Transaction,
    settings: Settings,
    letter: Letter,
    recipients: list[str],
    read_at: int | None = None,
) -> list[str]:
    author, size = letter.author, len(letter.content.encode())
    inboxes = await tx.rows(_Inbox, SQL.take_sequences, agent_ids=recipients, bytes=size)
    reached = sorted(inbox.agent_id for inbox in inboxes)
    if not reached:
        return []
    stored = await tx.run(
        SQL.store,
        agent_ids=reached,
        first_id=reached[0],
        entry_id=letter.entry_id,
        entry_kind=letter.kind,
        thread_id=letter.thread_id,
        sender_id=author.agent_id,
        sender_generation=author.generation,
        sender_authority=author.authority,
        message_kind="system" if author is MURMUR else "message",
        subject=letter.subject,
        ref=letter.ref,
        intent=letter.intent,
        content=letter.content,
        content_bytes=size,
        expires_at=expiry(settings, tx.now),
        read_at=read_at,
        **dict(author.context),
    )
    if stored != len(reached):
        # One of them closed while this waited for its inbox.
        raise Raced
    for inbox in inboxes:
        tx.announce(inbox.identity_id, inbox.last_sequence)
    return reached
