"""Replacing a token without dropping a call. The old one dies by its expiry, timer or no timer."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta

from murmur.audit.events import record, recorded
from murmur.credentials.issuing import SQL, Bindings, administering, issue
from murmur.credentials.keeping import is_still_in_use, live_token
from murmur.credentials.models import RotateAccessToken, Rotated
from murmur.errors import Conflict
from murmur.outbox.entries import Priority, enqueue
from murmur.storage import control
from murmur.storage.transaction import Transaction
from murmur.tenancy.tables import AccessTokens, OrchestratorPolicies
from murmur.tools.call import Call

RETIRE = "access_token.retire"


@dataclass(frozen=True, slots=True)
class Grace:
    # None once the old token is retired.
    remaining: timedelta | None
    still_in_use: bool
    successor_seen: bool


@dataclass(frozen=True, slots=True)
class _Retiring:
    key_id: str
    grace_used_at: datetime | None
    is_live: bool
    remaining: timedelta
    successor_key_id: str | None
    successor_seen: bool


@dataclass(frozen=True, slots=True)
class _Newest:
    token_id: str
    key_id: str
    is_live: bool


async def rotate_access_token(call: Call, request: RotateAccessToken) -> Rotated:
    async with administering(call) as tx:
        previous = await live_token(tx, request.key_id)
        # A successor whose secret was lost may have been revoked. It still has the first expiry.
        newest = await tx.one(_Newest, SQL.newest_in_line, key_id=previous.key_id)
        if newest.is_live and newest.token_id != previous.token_id:
            raise Conflict(
                f"The token '{previous.key_id}' was rotated already. Rotate its successor "
                f"'{newest.key_id}' instead, which also replaces a lost secret."
            )
        inherited = AccessTokens.select(*(each.name for each in fields(Bindings)))
        bindings = await control.one(
            tx, Bindings, inherited.where(AccessTokens.token_id == newest.token_id)
        )
        successor = await issue(tx, call, previous.name, bindings)
        expires_at = await tx.value(
            datetime, SQL.begin_grace, successor_token_id=successor.token_id, **dict(request)
        )
        assigned = OrchestratorPolicies.orchestrator_token_id
        moving = OrchestratorPolicies.update({assigned: successor.token_id})
        await control.run(tx, moving.where(assigned == newest.token_id))
        await enqueue(tx, "rotation", previous.token_id, Priority.ADMINISTRATION)
        await record(
            tx,
            call.principal,
            "access_token.rotate",
            ("access_token", previous.key_id),
            successor_key_id=successor.key_id,
            grace_seconds=request.grace_seconds,
        )
    return Rotated.model_validate({"token": successor, "previous_expires_at": expires_at})


async def check_grace(tx: Transaction, token_id: str) -> Grace:
    """Retires the old token once it is dead. Checking early, late or twice is harmless."""
    await tx.run(SQL.lock, token_hash=None)
    token = await tx.first(_Retiring, SQL.retiring, token_id=token_id)
    if token is None:
        return await _as_retired(tx, token_id)
    still_in_use = is_still_in_use(token.grace_used_at)
    if token.is_live:
        return Grace(token.remaining, still_in_use, token.successor_seen)
    await tx.run(SQL.retire, token_id=token_id)
    await record(
        tx,
        None,
        RETIRE,
        ("rotation", token_id),
        key_id=token.key_id,
        still_in_use=still_in_use,
        successor_key_id=token.successor_key_id,
        successor_seen=token.successor_seen,
    )
    return Grace(None, still_in_use, token.successor_seen)


async def _as_retired(tx: Transaction, token_id: str) -> Grace:
    found = next((each.metadata for each in await recorded(tx, token_id)), {})
    return Grace(None, bool(found.get("still_in_use")), bool(found.get("successor_seen")))
