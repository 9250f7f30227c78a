"""When an active agent is asked to say what it is doing."""

from murmur.clock import MINUTE
from murmur.storage.transaction import Transaction
from murmur.whispers.models import NUDGE
from murmur.whispers.records import SQL, Signaler

FIRST_AFTER_EVENTS = 2
REPEATS = 3


def due_at(listener: Signaler) -> int:
    has_posted = listener.posted_at >= listener.began_at
    if has_posted or listener.nudges > REPEATS:
        return max(listener.posted_at, listener.nudged_at) + listener.nudge_minutes * MINUTE
    if listener.nudges:
        return listener.nudged_at + MINUTE
    return 0 if listener.hook_events >= FIRST_AFTER_EVENTS else listener.began_at + MINUTE


async def take_nudge(tx: Transaction, agent_id: str, listener: Signaler) -> str | None:
    """A nudge follows from the time and is never queued, so at most one is pending."""
    if listener.paused or not listener.wants_nudges or tx.now < due_at(listener):
        return None
    is_ours = await tx.run(SQL.take_nudge, agent_id=agent_id, nudges=listener.nudges)
    return NUDGE if is_ours else None
