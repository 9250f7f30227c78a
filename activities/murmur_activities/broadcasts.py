"""The step of the Broadcast workflow."""

from dataclasses import dataclass

from temporalio import activity

from murmur.broadcasts.delivery import deliver_batch
from murmur.settings import Settings
from murmur.storage.access import Access
from murmur.storage.store import Store
from murmur_activities.contracts import DELIVER_BATCH, BroadcastStatus, Subject


@dataclass(frozen=True)
class BroadcastActivities:
    store: Store
    settings: Settings

    @activity.defn(name=DELIVER_BATCH)
    async def deliver_batch(self, broadcast: Subject) -> BroadcastStatus:
        most = self.settings.broadcast_batch_size
        async with self.store.transaction(Access(broadcast.tenant_id)) as tx:
            progress = await deliver_batch(tx, broadcast.subject_id, most)
        if progress is None:
            return BroadcastStatus("expired")
        state = "delivering" if progress.pending else "delivered"
        return BroadcastStatus(state, progress.recipients, progress.pending)
