"""Inbox resources through the proxy. A subscription is a wait on the server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from murmur.agents.models import AgentPage, ListAgents
from murmur.e2ee.models import InboxSummary
from murmur.errors import MurmurError
from murmur.inbox.uris import agent_in
from murmur.storage.signals import Watch
from murmur.storage.store import in_background
from murmur.subscriptions.feed import RETRY_SECONDS, News
from murmur.subscriptions.subscribing import check_connection_limit
from murmur.tools.call import Call
from murmur.tools.results import Result
from murmur_endpoint.proxy.link import Link
from murmur_endpoint.proxy.reading import Stirred
from murmur_endpoint.proxy.tools import Proxy
from murmur_mcp.inboxes import Inboxes


class _Following:
    """One connection's subscriptions."""

    def __init__(self, link: Link, call: Call, watch: Watch) -> None:
        self._link = link
        self._call = call
        self._watch = watch
        self._waits: dict[str, AsyncExitStack] = {}
        watch.follow(call.listing_topic)

    async def add(self, uri: str) -> None:
        agent_id = agent_in(uri)
        check_connection_limit(self._call, len({*self._waits, agent_id}))
        version = await self._version(agent_id)
        await self.remove(agent_id)
        self._watch.follow(uri)
        self._waits[agent_id] = wait = AsyncExitStack()
        await wait.enter_async_context(in_background(lambda: self._wait(uri, version)))

    async def remove(self, agent_id: str) -> None:
        if wait := self._waits.pop(agent_id, None):
            await wait.aclose()

    async def clear(self) -> None:
        for agent_id in list(self._waits):
            await self.remove(agent_id)

    async def next_news(self) -> News:
        fired, listing = await self._watch.changes(), self._call.listing_topic
        return News(sorted(fired - {listing}), listing in fired)

    async def _wait(self, uri: str, version: int) -> None:
        agent_id = agent_in(uri)
        while True:
            with suppress(MurmurError):
                await self._link.call(
                    "wait_for_encrypted_messages",
                    Stirred,
                    agent_id=agent_id,
                    after_sequence=version,
                )
                if (newest := await self._version(agent_id)) > version:
                    version = newest
                    self._watch.offer(uri, None)
                    continue
            await asyncio.sleep(RETRY_SECONDS)

    async def _version(self, agent_id: str) -> int:
        summary = await self._link.call("get_inbox_summary", InboxSummary, agent_id=agent_id)
        return summary.inbox_version


class SealedInboxes(Inboxes):
    """For one connection, as stdio has."""

    def __init__(self, proxy: Proxy, session: _Following) -> None:
        self._proxy = proxy
        self._session = session

    async def listing(self, call: Call, request: ListAgents) -> AgentPage:
        return await self._proxy.link.call("list_agents", AgentPage, **dict(request))

    async def snapshot(self, call: Call, agent_id: str) -> Result:
        return await self._proxy.reading.snapshot(agent_id)

    async def subscribe(self, call: Call, connection_id: str, uri: str) -> None:
        await self._session.add(uri)

    async def unsubscribe(self, call: Call, connection_id: str, uri: str) -> None:
        await self._session.remove(agent_in(uri))

    async def unsubscribe_all(self, call: Call, connection_id: str) -> None:
        await self._session.clear()

    @asynccontextmanager
    async def stored_feed(self, call: Call, connection_id: str) -> AsyncIterator[_Following]:
        yield self._session

    @asynccontextmanager
    async def named_feed(self, call: Call, uris: list[str]) -> AsyncIterator[_Following]:
        async with following(self._proxy.link, call) as feed:
            for uri in uris:
                await feed.add(uri)
            yield feed


@asynccontextmanager
async def following(link: Link, call: Call) -> AsyncIterator[_Following]:
    with call.service.store.signals.watch(call.access) as watch:
        feed = _Following(link, call, watch)
        try:
            yield feed
        finally:
            await feed.clear()
