"""Where inbox resources come from: the service's own store, or what a subclass reads."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from murmur.agents.directory import list_agents
from murmur.agents.models import AgentPage, ListAgents
from murmur.inbox.reading import inbox_snapshot
from murmur.subscriptions import subscribing
from murmur.subscriptions.feed import News, fixed_feed, stored_feed
from murmur.tools.call import Call
from murmur.tools.registry import rerun_when_raced
from murmur.tools.results import Result


class Newsfeed(Protocol):
    async def next_news(self) -> News | None: ...


class Inboxes:
    async def listing(self, call: Call, request: ListAgents) -> AgentPage:
        return await list_agents(call, request)

    async def snapshot(self, call: Call, agent_id: str) -> Result:
        return await inbox_snapshot(call, agent_id)

    async def subscribe(self, call: Call, connection_id: str, uri: str) -> None:
        await rerun_when_raced(lambda: subscribing.subscribe(call, connection_id, uri))

    async def unsubscribe(self, call: Call, connection_id: str, uri: str) -> None:
        await rerun_when_raced(lambda: subscribing.unsubscribe(call, connection_id, uri))

    async def unsubscribe_all(self, call: Call, connection_id: str) -> None:
        await subscribing.unsubscribe_all(call, connection_id)

    def stored_feed(self, call: Call, connection_id: str) -> AbstractAsyncContextManager[Newsfeed]:
        """Of whatever the connection has subscribed to."""
        return stored_feed(call, connection_id)

    @asynccontextmanager
    async def named_feed(self, call: Call, uris: list[str]) -> AsyncIterator[Newsfeed]:
        async with fixed_feed(call, await subscribing.authorize(call, uris)) as feed:
            yield feed
