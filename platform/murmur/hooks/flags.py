"""Unread counts for tmux flags and for tables, as soon as they change."""

import hashlib
import time
from dataclasses import dataclass

from murmur.agents.identity import state_of
from murmur.clock import SECOND
from murmur.hooks.models import Flag, Flags, WatchFlags
from murmur.hooks.peeking import SQL
from murmur.hooks.watching import GRACE
from murmur.storage.transaction import Value
from murmur.threads.viewers import Viewer
from murmur.tools.call import Call

# Reading mail sends no signal, so a raised flag is looked at again.
RECHECK_SECONDS = 1


@dataclass(frozen=True, slots=True)
class _Counted:
    agent_id: str
    identity_id: str
    generation: int
    label: str | None
    closed_at: int | None
    last_sequence: int
    lease_expires_at: int | None
    unread: int
    threads: int
    newest: int

    def shown(self) -> Flag:
        return Flag(
            agent_id=self.agent_id,
            generation=self.generation,
            state=state_of(self.closed_at, self.lease_expires_at),
            label=self.label,
            unread=self.unread,
            threads=self.threads,
            newest=self.newest,
        )


async def watch_flags(call: Call, request: WatchFlags) -> Flags:
    seconds = min(request.timeout_seconds, call.settings.max_wait_seconds)
    deadline = time.monotonic() + seconds
    await _mark_wakeable(call, request.wakeable_ids, int(seconds * SECOND))
    viewer = Viewer.credential(call.principal).parameters()
    with call.service.store.signals.watch(call.access) as watch:
        while True:
            async with call.transaction() as tx:
                inboxes = await tx.rows(_Counted, SQL.flags, agent_ids=request.agent_ids, **viewer)
            for inbox in inboxes:
                watch.follow(inbox.identity_id, inbox.last_sequence)
            flags = [inbox.shown() for inbox in inboxes]
            digest = hashlib.sha256(repr(flags).encode()).hexdigest()
            remaining = deadline - time.monotonic()
            if digest != request.seen or remaining <= 0 or watch.ended:
                return Flags(flags=flags, digest=digest)
            is_raised = any(flag.threads for flag in flags)
            await watch.changes(min(remaining, RECHECK_SECONDS) if is_raised else remaining)


async def _mark_wakeable(call: Call, agent_ids: list[str], duration: int) -> None:
    if agent_ids:
        async with call.transaction() as tx:
            terms: dict[str, Value] = {
                "owner_id": call.principal.personal_id,
                "until": tx.now + duration + GRACE,
            }
            rows = ({**terms, "agent_id": agent_id} for agent_id in sorted(agent_ids))
            await tx.run_each(SQL.mark_wakeable, rows)
