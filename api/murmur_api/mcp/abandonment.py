"""Stops a wait or a stream that its client no longer wants, so that it takes no mail."""

import asyncio
import hashlib
import json
from collections.abc import Coroutine, Iterable
from typing import TypeVar

from murmur.storage.signals import Watch
from murmur.tools.call import Call
from murmur_api.mcp.exchange import Exchange

T = TypeVar("T")

PING_SECONDS = 15


def ending_topic(connection_id: str) -> str:
    return f"end:{connection_id}"


def new_stream_topic(connection_id: str) -> str:
    return f"stream:{connection_id}"


def cancelling_topic(connection_id: str, request_id: object) -> str:
    # Hashed, since the id is the client's text and a signal has little room.
    digest = hashlib.sha256(json.dumps(request_id).encode()).hexdigest()
    return f"cancel:{connection_id}:{digest[:16]}"


async def unless_abandoned(
    work: Coroutine[None, None, T], exchange: Exchange, call: Call, topics: Iterable[str]
) -> T | None:
    """The work's result, or None if the client disconnects or one of the topics fires first."""
    with call.service.store.signals.watch(call.access) as watch:
        for topic in topics:
            watch.follow(topic)
        working = asyncio.create_task(work)
        tasks = [
            working,
            asyncio.create_task(exchange.disconnected()),
            asyncio.create_task(_fired(watch)),
        ]
        try:
            while not any(task.done() for task in tasks):
                done, _ = await asyncio.wait(
                    tasks, timeout=PING_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if not done and exchange.streaming:
                    await exchange.ping()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
    return None if working.cancelled() else working.result()


async def _fired(watch: Watch) -> None:
    if not await watch.changes():
        # The watch was ended, and so was the work's own, which lets it finish properly.
        await asyncio.Future()
