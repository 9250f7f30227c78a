"""The hosted part of retention: which tenants need it, and which workflows have gone missing."""

from murmur.clock import SECOND
from murmur.outbox.entries import Priority, enqueue
from murmur.retention.sweeping import Cutoffs
from murmur.settings import Settings
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction

SQL = Statements(__file__, "survey.sql")


async def due_tenants(tx: Transaction, settings: Settings, after: str, most: int) -> list[str]:
    cutoffs = Cutoffs.at(tx.now, settings)
    return await tx.column(
        str,
        SQL.due_tenants,
        sessions_before=cutoffs.sessions,
        notices_before=cutoffs.notices,
        subscribers_before=cutoffs.subscribers,
        overdue_before=_overdue_before(tx, settings),
        after=after,
        most=most,
    )


async def requeue_overdue(tx: Transaction, settings: Settings) -> int:
    """Ask again for workflows that were lost or terminated. Returns how many."""
    before, most = _overdue_before(tx, settings), settings.retention_batch_size
    leases = await tx.column(str, SQL.overdue_leases, before=before, most=most)
    broadcasts = await tx.column(str, SQL.overdue_broadcasts, before=before, most=most)
    for identity_id in leases:
        await enqueue(tx, "lease", identity_id)
    for broadcast_id in broadcasts:
        await enqueue(tx, "broadcast", broadcast_id, Priority.DELIVERY)
    return len(leases) + len(broadcasts)


async def measure_storage(tx: Transaction) -> int:
    return await tx.number(SQL.measure_storage)


def _overdue_before(tx: Transaction, settings: Settings) -> int:
    """A workflow gets one interval of grace."""
    return tx.now - settings.retention_interval_seconds * SECOND
