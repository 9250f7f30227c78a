"""Runs an agent's write once, however often and however concurrently its key is sent."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from murmur.agents import sessions
from murmur.agents.identity import Identity, acting_as
from murmur.clock import SECOND
from murmur.errors import IdempotencyConflict, MurmurError, Unavailable
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tools.call import Call
from murmur.tools.results import Result
from murmur.tools.writes import Write

SQL = Statements(__file__, "retries.sql")

R = TypeVar("R", bound=Result)


@dataclass(frozen=True, slots=True)
class _Earlier:
    request_digest: str
    result: str


async def once(
    call: Call,
    request: Write,
    shape: type[R],
    work: Callable[[Transaction, Identity], Awaitable[R]],
    *,
    renews: bool = True,
) -> R:
    """Retries are rare, so the work comes first. If the key was used, it is rolled back."""
    try:
        async with call.transaction() as tx:
            actor = await acting_as(tx, call.principal, request.agent_id)
            if renews:
                await sessions.renew_any(tx, call.settings, actor)
            result = await work(tx, actor)
            if request.idempotency_key:
                await _record(tx, call, request, actor, result)
            return result
    except Unavailable:
        raise
    except MurmurError:
        # The first attempt may be the very reason for this refusal.
        if request.idempotency_key and (earlier := await _first_result(call, request)):
            return shape.model_validate_json(earlier)
        raise


async def _record(
    tx: Transaction, call: Call, request: Write, actor: Identity, result: Result
) -> None:
    """A concurrent retry waits here until the first has committed."""
    is_first = await tx.run(
        SQL.record,
        identity_id=actor.identity_id,
        operation=request.operation,
        key=request.idempotency_key,
        digest=_digest(request),
        result=result.model_dump_json(),
        expires_at=tx.now + call.settings.retry_retention_seconds * SECOND,
    )
    if not is_first:
        raise IdempotencyConflict(request.idempotency_key)


async def _first_result(call: Call, request: Write) -> str | None:
    async with call.transaction() as tx:
        actor = await acting_as(tx, call.principal, request.agent_id)
        earlier = await tx.first(
            _Earlier,
            SQL.earlier,
            identity_id=actor.identity_id,
            operation=request.operation,
            key=request.idempotency_key,
        )
    if earlier and earlier.request_digest != _digest(request):
        raise IdempotencyConflict(request.idempotency_key)
    return earlier.result if earlier else None


def _digest(request: Write) -> str:
    return hashlib.sha256(request.model_dump_json(exclude_defaults=True).encode()).hexdigest()
