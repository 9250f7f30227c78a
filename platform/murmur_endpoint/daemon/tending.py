"""What the daemon does between events, for each destination that it has been shown."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from murmur.errors import MurmurError, Unauthenticated
from murmur_endpoint.clients import Client, Clients, Refused
from murmur_endpoint.daemon.following import Follower
from murmur_endpoint.destination import Destination
from murmur_endpoint.seats import Seats
from murmur_endpoint.spool import Spool
from murmur_endpoint.variables import Surroundings

FLUSH_SECONDS = 1
RETRY_SECONDS = 2


class Tenders:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._tenders: dict[tuple[Destination, Path], _Tender] = {}

    @property
    def are_needed(self) -> bool:
        return any(tender.is_needed for tender in self._tenders.values())

    def tend(self, destination: Destination, around: Surroundings) -> None:
        key = (destination, around.cache)
        if key not in self._tenders or self._tenders[key].task.done():
            self._tenders[key] = _Tender(destination, around, self._clients)

    async def aclose(self) -> None:
        tasks = [tender.task for tender in self._tenders.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _Tender:
    def __init__(self, destination: Destination, around: Surroundings, clients: Clients) -> None:
        self._client = destination.client(clients, around)
        self._follower = Follower(Seats(destination, around))
        self._spool = Spool(destination, around)
        self.task = asyncio.create_task(self._run())

    @property
    def is_needed(self) -> bool:
        return not self.task.done() and (self._follower.has_panes or len(self._spool) > 0)

    async def _run(self) -> None:
        with suppress(ExceptionGroup):
            async with asyncio.TaskGroup() as jobs:
                jobs.create_task(self._persistently(self._follower.run))
                jobs.create_task(self._persistently(self._flush))

    async def _flush(self, client: Client) -> None:
        while True:
            await self._spool.flush(client)
            await asyncio.sleep(FLUSH_SECONDS)

    async def _persistently(self, job: Callable[[Client], Awaitable[None]]) -> None:
        """Until the token is refused. The next event may bring a better one."""
        while True:
            try:
                await job(self._client)
            except (MurmurError, OSError) as error:
                if isinstance(error, Refused) and error.reason == Unauthenticated.code:
                    raise
            await asyncio.sleep(RETRY_SECONDS)
