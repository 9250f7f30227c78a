"""Delivering a frozen audience.

A delivery and the deletion of its pending row commit together, so each recipient gets exactly
one message however often this is interrupted or repeated.
"""

from dataclasses import dataclass

from murmur.storage.statements import Statements
from murmur.storage.store import Level
from murmur.storage.transaction import Transaction

SQL = Statements(__file__, "delivery.sql")


@dataclass(frozen=True, slots=True)
class Progress:
    recipients: int
    pending: int


@dataclass(frozen=True, slots=True)
class _Locked:
    recipient_count: int
    pending_count: int
    content_bytes: int


async def deliver_batch(tx: Transaction, broadcast_id: str, most: int) -> Progress | None:
    """None if the broadcast has expired."""
    broadcast = await tx.first(_Locked, SQL.lock, broadcast_id=broadcast_id)
    if broadcast is None:
        return None
    batch = await tx.column(str, SQL.next_batch, broadcast_id=broadcast_id, most=most)
    if batch:
        await lock_inboxes(tx, batch)
        await tx.run(SQL.take_sequences, agent_ids=batch, bytes=broadcast.content_bytes)
        await tx.run(SQL.deliver, broadcast_id=broadcast_id, agent_ids=batch)
        await tx.run(SQL.strike_off, broadcast_id=broadcast_id, agent_ids=batch)
        for inbox in await tx.rows(Level, SQL.levels, agent_ids=batch):
            tx.announce(inbox.topic, inbox.level)
    pending = broadcast.pending_count - len(batch)
    await tx.run(
        SQL.record_progress,
        broadcast_id=broadcast_id,
        pending=pending,
        completed_at=None if pending else tx.now,
    )
    return Progress(broadcast.recipient_count, pending)


async def lock_inboxes(tx: Transaction, agent_ids: list[str]) -> None:
    await tx.column(str, SQL.lock_inboxes, agent_ids=agent_ids)
