"""Subscriptions in both eras: stored for a 2025 session, and named by a 2026 stream."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from murmur.tools.call import Call
from murmur_mcp.dispatch import Notify
from murmur_mcp.inboxes import Inboxes, Newsfeed
from murmur_mcp.messages import encode
from murmur_mcp.resources import tenant_call

MOST_PENDING_CHANGES = 16

Notification = types.ResourceUpdatedNotification | types.ResourceListChangedNotification


@dataclass
class _Queue:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    length: int = 0


class SubscriptionChanges:
    """Runs each connection's changes in the order in which they arrived."""

    def __init__(self, inboxes: Inboxes) -> None:
        self._inboxes = inboxes
        self._queues: dict[str, _Queue] = {}

    async def subscribe(
        self, context: ServerRequestContext[Call], params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        call = tenant_call(context)
        async with self._turn(call) as connection_id:
            await self._inboxes.subscribe(call, connection_id, params.uri)
        return types.EmptyResult()

    async def unsubscribe(
        self, context: ServerRequestContext[Call], params: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        call = tenant_call(context)
        async with self._turn(call) as connection_id:
            await self._inboxes.unsubscribe(call, connection_id, params.uri)
        return types.EmptyResult()

    @asynccontextmanager
    async def _turn(self, call: Call) -> AsyncIterator[str]:
        if call.connection_id is None:
            problem = "Subscriptions need a session. Send the Mcp-Session-Id that initialize gave."
            raise MCPError(types.INVALID_REQUEST, problem)
        queue = self._queues.setdefault(call.connection_id, _Queue())
        if queue.length >= MOST_PENDING_CHANGES:
            problem = f"{queue.length} subscription changes are pending. Wait for their answers."
            raise MCPError(types.INVALID_REQUEST, problem)
        queue.length += 1
        try:
            async with queue.turn:
                yield call.connection_id
        finally:
            queue.length -= 1
            if not queue.length:
                del self._queues[call.connection_id]


async def listen(
    inboxes: Inboxes,
    context: ServerRequestContext[Call],
    params: types.SubscriptionsListenRequestParams,
) -> types.SubscriptionsListenResult:
    uris = params.notifications.resource_subscriptions
    call = tenant_call(context) if uris else context.lifespan_context
    wants_listing = bool(params.notifications.resources_list_changed)
    meta: dict[str, object] = {SUBSCRIPTION_ID_META_KEY: context.request_id}
    honoured = types.SubscriptionFilter(
        resources_list_changed=wants_listing or None, resource_subscriptions=uris or None
    )
    acknowledgement = types.SubscriptionsAcknowledgedNotification(
        params=types.SubscriptionsAcknowledgedNotificationParams(notifications=honoured, _meta=meta)
    )
    async with inboxes.named_feed(call, uris or []) as feed:
        await context.session.send_notification(acknowledgement, context.request_id)
        async for notification in _notifications(feed, meta, with_listing=wants_listing):
            await context.session.send_notification(notification, context.request_id)
    return types.SubscriptionsListenResult(_meta=meta)


async def relay(feed: Newsfeed, notify: Notify) -> None:
    """Tell a 2025 session its news, until the feed ends."""
    async for notification in _notifications(feed):
        await notify(encode(**notification.model_dump(by_alias=True, exclude_none=True)))


async def _notifications(
    feed: Newsfeed, meta: dict[str, object] | None = None, *, with_listing: bool = True
) -> AsyncIterator[Notification]:
    while news := await feed.next_news():
        for uri in news.inbox_uris:
            updated = types.ResourceUpdatedNotificationParams(uri=uri, _meta=meta)
            yield types.ResourceUpdatedNotification(params=updated)
        if news.listing_changed and with_listing:
            yield types.ResourceListChangedNotification(params=types.NotificationParams(_meta=meta))
