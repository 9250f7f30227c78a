"""Runs the application on a listening socket, and stops it without waiting for streams."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn

from murmur.catalog import CATALOG
from murmur.clock import Clock, system_clock
from murmur.service import Service
from murmur.settings import Settings
from murmur.storage.postgres import open_postgres
from murmur_api.app import create_app

DRAIN_SECONDS = 3
# Longer than load balancers keep an idle connection, so that they are the ones to close it.
KEEP_ALIVE_SECONDS = 620


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the command's to handle."""
        yield


@asynccontextmanager
async def serving(
    settings: Settings, listener: socket.socket, clock: Clock = system_clock
) -> AsyncIterator[Service]:
    async with open_postgres(settings, clock) as store:
        service = Service(store, settings, CATALOG)
        config = uvicorn.Config(
            await create_app(service, store),
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield service
        finally:
            store.signals.close()
            server.should_exit = True
            await running
