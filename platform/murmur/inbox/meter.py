"""Holds tenants to their message quota without a row that all sends share."""

from cachetools import TTLCache

from murmur.clock import SECOND, Clock
from murmur.quotas import Quota, Usage
from murmur.settings import MIB, Settings
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction

SQL = Statements(__file__, "meter.sql")

# More than the other processes can store while a reading is trusted.
MARGIN = Usage(10_000, 25 * MIB)
MOST_TENANTS = 65_536


class _Reading:
    """Changed in place, since storing it again would prolong its life in the cache."""

    def __init__(self, usage: Usage) -> None:
        self.usage = usage


class MessageMeter:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.quota = Quota(
            "messages", settings.max_messages_per_tenant, settings.max_message_bytes_per_tenant
        )
        self._readings = TTLCache[str, _Reading, int](MOST_TENANTS, SECOND, timer=clock)

    def is_far_from_limit(self, tenant_id: str, adding: Usage) -> bool:
        reading = self._readings.get(tenant_id)
        return reading is not None and self.quota.admits(reading.usage + adding + MARGIN)

    def record(self, tenant_id: str, usage: Usage) -> None:
        self._readings[tenant_id] = _Reading(usage)

    def add(self, tenant_id: str, added: Usage) -> None:
        if reading := self._readings.get(tenant_id):
            reading.usage += added

    async def admit(self, tx: Transaction, adding: Usage) -> None:
        if not self.is_far_from_limit(tx.tenant_id, adding):
            usage = await tx.one(Usage, SQL.usage)
            self.record(tx.tenant_id, usage)
            if not self.quota.admits(usage + adding):
                # Expired mail no longer counts, though it has not been deleted yet.
                self.quota.check(usage - await tx.one(Usage, SQL.expired) + adding)
        self.add(tx.tenant_id, adding)
