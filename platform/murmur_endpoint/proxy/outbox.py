"""Outgoing mail in the vault. An envelope is on disk before the server sees it."""

import json
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeVar

from pydantic import BaseModel

from murmur.envelopes.header import LONGEST_LIFE, Header, delivery_key
from murmur.envelopes.keys import digest
from murmur.errors import IdempotencyConflict
from murmur.ids import new_id
from murmur.inbox.models import Outgoing
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction, Value
from murmur.tools.context import NO_CONTEXT, Context, RecordedContext, complete_context
from murmur_endpoint.proxy.headings import Heading, with_heading
from murmur_endpoint.vault.keyring import own_root

SQL = Statements(__file__, "outbox.sql")

Operation = Literal["message", "broadcast", "delivery"]


M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class Entry:
    """Blank for a request that has no row yet."""

    request_digest: bytes | None = None
    thread_id: str | None = None
    # Every envelope for the request has this one, so that no recipient can show two.
    message_id: str | None = None
    pending: str | None = None
    receipt: str | None = None

    def pending_as(self, shape: type[M]) -> M | None:
        return shape.model_validate_json(self.pending) if self.pending else None


@dataclass(frozen=True)
class Draft:
    """A request, and its row in the outbox."""

    operation: Operation
    sender_id: str
    key: str
    # A recipient or an audience, as a retry must repeat it.
    target: object
    context: RecordedContext
    thread_id: str | None
    session_key: str
    plaintext: str = field(repr=False)

    @classmethod
    def of(cls, operation: Operation, request: Outgoing, target: object, own: Context) -> Self:
        heading = Heading(subject=request.subject, ref=request.ref, intent=request.intent)
        return cls(
            operation=operation,
            sender_id=request.sender_id,
            key=request.idempotency_key or new_id(),
            target=target,
            context=complete_context(request.context, own, NO_CONTEXT),
            thread_id=request.thread_id,
            session_key=request.session_key,
            plaintext=with_heading(heading, request.content),
        )

    @property
    def claiming(self) -> dict[str, object]:
        """All that a claim tells the server of it."""
        context = dict(self.context)
        return {"sender_id": self.sender_id, "context": context, "session_key": self.session_key}

    def copy_for(self, recipient_id: str, thread_id: str) -> Self:
        key = delivery_key(self.key, recipient_id)
        return replace(self, operation="delivery", key=key, thread_id=thread_id)

    async def find(self, tx: Transaction) -> Entry:
        entry = await tx.first(Entry, SQL.find, **self._row)
        if entry and (
            entry.request_digest != await self._digest(tx)
            or (self.operation != "delivery" and self.thread_id not in (None, entry.thread_id))
        ):
            raise IdempotencyConflict(self.key)
        return entry or Entry()

    async def save(
        self, tx: Transaction, pending: BaseModel, thread_id: str, header: Header | None = None
    ) -> None:
        await tx.run(
            SQL.save,
            request_digest=await self._digest(tx),
            thread_id=thread_id,
            recipient_id=header.recipient_id if header else None,
            message_id=header.message_id if header else None,
            expires_at=tx.now + LONGEST_LIFE,
            pending=pending.model_dump_json(),
            **self._row,
        )

    async def settle(self, tx: Transaction, receipt: str | None) -> None:
        """Drops what is pending. Without a receipt, it is still unsent."""
        await tx.run(SQL.settle, receipt=receipt, **self._row)

    @property
    def _row(self) -> dict[str, Value]:
        return {"sender_id": self.sender_id, "operation": self.operation, "key": self.key}

    async def _digest(self, tx: Transaction) -> bytes:
        """Keyed, so that the row alone confirms no guess at the text."""
        request = json.dumps([self.target, dict(self.context), self.plaintext], sort_keys=True)
        return digest(request.encode(), key=bytes((await own_root(tx)).key))


async def next_counter(tx: Transaction, sender_id: str, recipient_id: str) -> int:
    return await tx.number(SQL.next_counter, sender_id=sender_id, recipient_id=recipient_id)


async def correspondents(tx: Transaction, agent_id: str, thread_id: str) -> list[str]:
    """Those that it has verified mail from, or has written to, in the thread."""
    return await tx.column(str, SQL.correspondents, agent_id=agent_id, thread_id=thread_id)
