"""Reading sealed mail: what has verified is acknowledged, and shown once."""

import asyncio
import time

from murmur.clock import iso
from murmur.e2ee.models import Acknowledged
from murmur.inbox.messages import Selection
from murmur.inbox.models import GetMessages, Marked, MarkMessagesRead, WaitForMessages
from murmur.inbox.reading import SNAPSHOT_PAGE
from murmur.tools.call import Call
from murmur.tools.results import Result
from murmur_endpoint.proxy.finding import Finder, Finds, Query
from murmur_endpoint.proxy.link import Link
from murmur_endpoint.proxy.models import AwaitedMail, VerifiedMessage, VerifiedPage
from murmur_endpoint.proxy.publishing import Publisher
from murmur_endpoint.proxy.verifying import SQL


class Stirred(Result):
    """A wait's answer. Its mail is only a prompt to read."""

    timed_out: bool


class Reading:
    def __init__(self, link: Link, publisher: Publisher) -> None:
        self._link = link
        self._publisher = publisher
        self._finder = Finder(link)
        # For each agent, the newest rejected message that it has been told of.
        self._reported: dict[str, int] = {}

    async def get_messages(self, call: Call, request: GetMessages) -> VerifiedPage:
        query = Query(request.agent_id, Selection.of(request), request.session_key)
        return (await self._take(query)).page(request.agent_id)

    async def wait_for_messages(self, call: Call, request: WaitForMessages) -> AwaitedMail:
        """A rejected message stays unread, so it ends only the first wait that meets it."""
        query = Query(request.agent_id, Selection.awaited_by(request), request.session_key)
        deadline = time.monotonic() + min(request.timeout_seconds, call.settings.max_wait_seconds)
        reported = self._reported.get(request.agent_id, 0)
        while True:
            finds = await self._take(query)
            has_news = bool(finds.messages) or finds.newest_rejected > reported
            if has_news or not await self._stirs(query, finds, deadline):
                page = finds.page(request.agent_id)
                return AwaitedMail.model_validate({**dict(page), "timed_out": not has_news})

    async def mark_messages_read(self, call: Call, request: MarkMessagesRead) -> Marked:
        marked = await self._link.call("mark_messages_read", Marked, **dict(request))
        async with self._link.transaction() as tx:
            await tx.run(SQL.erase, agent_id=request.agent_id, message_ids=request.message_ids)
        return marked

    async def snapshot(self, agent_id: str) -> VerifiedPage:
        """The inbox resource, which acknowledges nothing."""
        query = Query(agent_id, Selection(SNAPSHOT_PAGE, unread_only=True), consumes=False)
        return (await self._find(query)).page(agent_id)

    async def _stirs(self, query: Query, finds: Finds, deadline: float) -> bool:
        remaining = deadline - time.monotonic()
        if remaining <= 0 or self._finder.is_midway(query):
            return remaining > 0
        stirred = await self._link.call(
            "wait_for_encrypted_messages",
            Stirred,
            agent_id=query.agent_id,
            after_sequence=max(finds.inbox_version, query.selection.after_sequence),
            timeout_seconds=max(remaining, 1),
            session_key=query.session_key,
        )
        return not stirred.timed_out

    async def _take(self, query: Query) -> Finds:
        finds, agent_id = await self._find(query), query.agent_id
        if query.selection.unread_only:
            await self._add_leftovers(query, finds)
        if finds.messages:
            finds.messages = await self._acknowledge_and_show(query, finds.messages)
        self._reported[agent_id] = max(self._reported.get(agent_id, 0), finds.newest_rejected)
        return finds

    async def _find(self, query: Query) -> Finds:
        await self._publisher.keep_up(query.agent_id)
        return await self._finder.find(query)

    async def _add_leftovers(self, query: Query, finds: Finds) -> None:
        """Those of a read that was cut short, which the server may count as read."""
        selection = query.selection
        async with self._link.transaction() as tx:
            taken = await tx.column(
                str,
                SQL.taken,
                agent_id=query.agent_id,
                after_sequence=selection.after_sequence,
                thread_id=selection.thread_id,
                most=selection.limit + 1,
            )
        finds.messages = list(map(VerifiedMessage.model_validate_json, taken[: selection.limit]))
        finds.has_more |= len(taken) > selection.limit

    async def _acknowledge_and_show(
        self, query: Query, messages: list[VerifiedMessage]
    ) -> list[VerifiedMessage]:
        """Unread mail goes to exactly one of several readers."""
        ids = [message.message_id for message in messages]
        acknowledging = self._link.call(
            "acknowledge_encrypted_messages", Acknowledged, agent_id=query.agent_id, message_ids=ids
        )
        # The prekeys that were just used are replaced meanwhile, and not only by the next call.
        acknowledged, _ = await asyncio.gather(
            acknowledging, self._publisher.keep_up(query.agent_id)
        )
        read_at = {each.message_id: each.read_at for each in acknowledged.receipts}
        async with self._link.transaction() as tx:
            first = set(await tx.column(str, SQL.show, agent_id=query.agent_id, message_ids=ids))
        return [
            message.model_copy(update={"read_at": read_at.get(message.message_id, iso(tx.now))})
            for message in messages
            if message.message_id in first or not query.selection.unread_only
        ]
