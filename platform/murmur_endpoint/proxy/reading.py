"""Reading sealed mail: verify a whole page, acknowledge what verified, and show it once."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from itertools import pairwise

from pydantic import JsonValue

from murmur.clock import iso
from murmur.e2ee.models import Acknowledged
from murmur.envelopes.keys import require
from murmur.inbox.messages import WAIT_PAGE, Selection
from murmur.inbox.models import GetMessages, Marked, MarkMessagesRead, WaitForMessages
from murmur.inbox.reading import SNAPSHOT_PAGE
from murmur.tools.call import Call
from murmur.tools.fields import LARGEST_INTEGER
from murmur.tools.results import Result
from murmur_endpoint.proxy.link import Link
from murmur_endpoint.proxy.models import AwaitedMail, Rejected, VerifiedMessage, VerifiedPage
from murmur_endpoint.proxy.publishing import Publisher
from murmur_endpoint.proxy.verifying import SQL, Opened, open_message

# A read looks past this many that it cannot show. The next read of unread mail goes on from there.
MOST_PASSED = 2000
MOST_LISTED = 100


class _RawPage(Result):
    """Its messages are left unparsed, so that a malformed one spoils no other."""

    agent_id: str
    inbox_version: int
    messages: list[dict[str, JsonValue]]
    has_more: bool = False

    def sequences(self, agent_id: str, after: int) -> list[int]:
        given = [message.get("tenant_sequence") for message in self.messages]
        sequences = [each for each in given if type(each) is int]
        require(
            self.agent_id == agent_id
            and len(sequences) == len(given)
            and all(earlier < later for earlier, later in pairwise([after, *sequences]))
            and max(sequences, default=0) <= self.inbox_version <= LARGEST_INTEGER,
            "The server's page is another agent's, or out of order. Nothing of it was read.",
        )
        return sequences


class Stirred(Result):
    """A wait's answer. Its mail is only a prompt to read."""

    timed_out: bool


@dataclass
class _Finds:
    inbox_version: int = 0
    messages: list[VerifiedMessage] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    rejected_count: int = 0
    newest_rejected: int = 0
    passed: int = 0
    has_more: bool = False

    def add(self, found: Opened | Rejected, selection: Selection) -> None:
        if isinstance(found, Rejected):
            self.rejected_count += 1
            self.newest_rejected = found.sequence
            if len(self.rejected) < MOST_LISTED:
                self.rejected.append(found)
        elif found.is_among(selection):
            self.messages.append(found.message)
            return
        self.passed += 1

    def page(self, agent_id: str) -> VerifiedPage:
        return VerifiedPage(
            agent_id=agent_id,
            inbox_version=self.inbox_version,
            messages=self.messages,
            rejected=self.rejected,
            rejected_count=self.rejected_count,
            has_more=self.has_more,
        )


@dataclass(frozen=True)
class _Query:
    agent_id: str
    selection: Selection
    session_key: str | None = None
    consumes: bool = True

    @property
    def is_plain(self) -> bool:
        """It takes whatever is unread."""
        return self.consumes and self.selection == Selection(self.selection.limit, unread_only=True)


class Reading:
    def __init__(self, link: Link, publisher: Publisher) -> None:
        self._link = link
        self._publisher = publisher
        # For each agent, the newest rejected message that it has been told of.
        self._reported: dict[str, int] = {}
        # For each agent, how far a flood of rejected mail has been looked through.
        self._resume_after: dict[str, int] = {}

    async def get_messages(self, call: Call, request: GetMessages) -> VerifiedPage:
        query = _Query(request.agent_id, Selection.of(request), request.session_key)
        return (await self._take(query)).page(request.agent_id)

    async def wait_for_messages(self, call: Call, request: WaitForMessages) -> AwaitedMail:
        """A rejected message stays unread, so it ends only the first wait that meets it."""
        query = _Query(request.agent_id, Selection.awaited_by(request), request.session_key)
        deadline = time.monotonic() + min(request.timeout_seconds, call.settings.max_wait_seconds)
        reported = self._reported.get(request.agent_id, 0)
        while True:
            finds = await self._take(query)
            has_news = bool(finds.messages) or finds.newest_rejected > reported
            if has_news or not await self._stirs(query, finds, deadline):
                page = finds.page(request.agent_id)
                return AwaitedMail.model_validate({**dict(page), "timed_out": not has_news})

    async def mark_messages_read(self, call: Call, request: MarkMessagesRead) -> Marked:
        tenant_id = await self._link.tenant_id()
        marked = await self._link.call("mark_messages_read", Marked, **dict(request))
        async with self._link.vault.transaction(tenant_id) as tx:
            await tx.run(SQL.erase, agent_id=request.agent_id, message_ids=request.message_ids)
        return marked

    async def snapshot(self, agent_id: str) -> VerifiedPage:
        """The inbox resource, which acknowledges nothing."""
        query = _Query(agent_id, Selection(SNAPSHOT_PAGE, unread_only=True), consumes=False)
        return (await self._find(query)).page(agent_id)

    async def _stirs(self, query: _Query, finds: _Finds, deadline: float) -> bool:
        remaining = deadline - time.monotonic()
        if remaining <= 0 or (query.is_plain and query.agent_id in self._resume_after):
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

    async def _take(self, query: _Query) -> _Finds:
        finds, agent_id = await self._find(query), query.agent_id
        if query.selection.unread_only:
            await self._add_leftovers(query, finds)
        if finds.messages:
            finds.messages = await self._acknowledge_and_show(query, finds.messages)
        self._reported[agent_id] = max(self._reported.get(agent_id, 0), finds.newest_rejected)
        return finds

    async def _find(self, query: _Query) -> _Finds:
        await self._publisher.keep_up(query.agent_id)
        tenant_id, finds = (await self._link.enforced()).tenant_id, _Finds()
        selection = query.selection
        if query.is_plain:
            selection = replace(selection, after_sequence=self._resume_after.pop(query.agent_id, 0))
        while True:
            after = await self._verify_page(tenant_id, query, selection, finds)
            if finds.messages or not finds.has_more or after == selection.after_sequence:
                return finds
            if finds.passed >= MOST_PASSED:
                if query.is_plain:
                    self._resume_after[query.agent_id] = after
                return finds
            selection = replace(selection, after_sequence=after, limit=WAIT_PAGE)

    async def _verify_page(
        self, tenant_id: str, query: _Query, selection: Selection, finds: _Finds
    ) -> int:
        """Returns the last sequence that it looked at."""
        agent_id, after = query.agent_id, selection.after_sequence
        page = await self._link.call(
            "get_encrypted_messages",
            _RawPage,
            agent_id=agent_id,
            after_sequence=after,
            limit=selection.limit,
            unread_only=selection.unread_only,
            thread_id=selection.thread_id,
            session_key=query.session_key,
        )
        sequences = page.sequences(agent_id, after)
        finds.inbox_version, finds.has_more = page.inbox_version, page.has_more
        async with self._link.vault.transaction(tenant_id) as tx:
            for sequence, raw in zip(sequences, page.messages, strict=True):
                if len(finds.messages) == query.selection.limit:
                    finds.has_more = True
                    break
                found = await open_message(
                    tx, agent_id, sequence, raw, on_first_use=self._link.on_first_use
                )
                finds.add(found, selection)
                after = sequence
            if query.consumes:
                await tx.run(SQL.take, agent_id=agent_id, message_ids=_ids(finds.messages))
        return after

    async def _add_leftovers(self, query: _Query, finds: _Finds) -> None:
        """Those of a read that was cut short, which the server may count as read."""
        selection = query.selection
        async with self._link.vault.transaction((await self._link.enforced()).tenant_id) as tx:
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
        self, query: _Query, messages: list[VerifiedMessage]
    ) -> list[VerifiedMessage]:
        """Unread mail goes to exactly one of several readers."""
        tenant_id, ids = (await self._link.enforced()).tenant_id, _ids(messages)
        acknowledging = self._link.call(
            "acknowledge_encrypted_messages", Acknowledged, agent_id=query.agent_id, message_ids=ids
        )
        # The prekeys that were just used are replaced meanwhile, and not only by the next call.
        acknowledged, _ = await asyncio.gather(
            acknowledging, self._publisher.keep_up(query.agent_id)
        )
        read_at = {each.message_id: each.read_at for each in acknowledged.receipts}
        async with self._link.vault.transaction(tenant_id) as tx:
            first = set(await tx.column(str, SQL.show, agent_id=query.agent_id, message_ids=ids))
        return [
            message.model_copy(update={"read_at": read_at.get(message.message_id, iso(tx.now))})
            for message in messages
            if message.message_id in first or not query.selection.unread_only
        ]


def _ids(messages: list[VerifiedMessage]) -> list[str]:
    return [message.message_id for message in messages]
