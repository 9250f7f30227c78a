"""Turns outbox entries into workflow starts and signals, at least once and at a set pace."""

import asyncio
import time
from enum import Enum, auto

from temporalio.client import Client
from temporalio.service import RPCError

from murmur.clock import SECOND
from murmur.errors import Unavailable
from murmur.logs import describe, log
from murmur.outbox.entries import Entry, claim, finish, postpone
from murmur.settings import Settings
from murmur.storage.access import NO_TENANT, Access
from murmur.storage.store import Store
from murmur.storage.transaction import Transaction
from murmur_activities.contracts import Subject
from murmur_activities.starts import STARTS
from murmur_activities.temporal import RETRY_SECONDS, is_outage

# Small batches, so that a broadcast never queues long behind leases.
BATCHES_PER_SECOND = 5
LARGEST_BATCH = 50


class _Outcome(Enum):
    RELAYED = auto()
    REFUSED = auto()
    OUTAGE = auto()


class Relay:
    def __init__(self, store: Store, client: Client, settings: Settings) -> None:
        self._store = store
        self._client = client
        self._settings = settings
        self._stalled = False

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            try:
                outcomes = await self._relay_batch()
            except Unavailable:
                outcomes = [_Outcome.OUTAGE]
            self._report(stalled=_Outcome.OUTAGE in outcomes)
            if self._stalled:
                pause: float = RETRY_SECONDS
            elif outcomes:
                paced = len(outcomes) / self._settings.relay_starts_per_second
                pause = paced - (time.monotonic() - began)
            else:
                pause = self._settings.relay_poll_seconds
            await asyncio.sleep(pause)

    async def _relay_batch(self) -> list[_Outcome]:
        share = self._settings.relay_starts_per_second // BATCHES_PER_SECOND
        async with self._store.transaction(Access(NO_TENANT)) as tx:
            entries = await claim(tx, min(max(share, 1), LARGEST_BATCH))
            outcomes = await asyncio.gather(*map(self._relay, entries))
            relayed = []
            for entry, outcome in zip(entries, outcomes, strict=True):
                if outcome is _Outcome.RELAYED:
                    relayed.append(entry)
                elif outcome is _Outcome.REFUSED:
                    await self._try_later(tx, entry)
            if relayed:
                await finish(tx, relayed)
        return outcomes

    async def _relay(self, entry: Entry) -> _Outcome:
        try:
            await STARTS[entry.kind](self._client, Subject(entry.tenant_id, entry.subject_id))
        except Exception as error:
            if isinstance(error, RPCError) and is_outage(error):
                return _Outcome.OUTAGE
            log.warning("outbox.refused", outbox_id=entry.outbox_id, **describe(error))
            return _Outcome.REFUSED
        return _Outcome.RELAYED

    async def _try_later(self, tx: Transaction, entry: Entry) -> None:
        if entry.attempts + 1 < self._settings.relay_max_attempts:
            await postpone(tx, entry, tx.now + SECOND * 2**entry.attempts)
            return
        await postpone(tx, entry, tx.now + self._settings.relay_set_aside_seconds * SECOND)
        log.error(
            "outbox.set_aside",
            message="An entry keeps failing. It blocks no other, and is tried again later.",
            outbox_id=entry.outbox_id,
            kind=entry.kind,
            tenant_id=entry.tenant_id,
            attempts=entry.attempts + 1,
        )

    def _report(self, *, stalled: bool) -> None:
        if stalled and not self._stalled:
            message = "Temporal or the database is away. The outbox keeps its entries."
            log.warning("relay.stalled", message=message)
        elif self._stalled and not stalled:
            log.info("relay.resumed", message="The outbox is draining again.")
        self._stalled = stalled
