"""What the Signup workflow does when it looks. Looking early, late or twice is harmless."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, get_args

from murmur.audit.events import record, recorded
from murmur.signup.steps import SQL, Step
from murmur.storage.transaction import Transaction

ACTION_PREFIX = "onboarding."


@dataclass(frozen=True, slots=True)
class Progress:
    state: Literal["onboarding", "complete", "unfinished", "removed"]
    steps: list[str]
    # None once there is nothing more to follow.
    remaining: timedelta | None = None


@dataclass(frozen=True, slots=True)
class _Onboarding:
    reached: list[str]
    audited: list[str]
    remaining: timedelta


async def follow_onboarding(tx: Transaction) -> Progress:
    # Before the lock below, since authentication locks a token first and the onboarding second.
    await tx.run(SQL.remove_if_unused)
    if not await tx.value(bool, SQL.tenant_exists):
        return Progress("removed", [])
    onboarding = await tx.first(_Onboarding, SQL.lock_onboarding)
    if onboarding is None:
        return _ended(await _audited_steps(tx))

    for step in onboarding.reached[len(onboarding.audited) :]:
        await record(tx, None, f"{ACTION_PREFIX}{step}", ("tenant", tx.tenant_id))
    await tx.run(SQL.mark_audited)
    outcome = _ended(onboarding.reached)
    if outcome.state != "complete" and onboarding.remaining > timedelta():
        return Progress("onboarding", onboarding.reached, onboarding.remaining)
    await tx.run(SQL.end_onboarding)
    return outcome


def _ended(steps: list[str]) -> Progress:
    return Progress("complete" if set(get_args(Step)) <= set(steps) else "unfinished", steps)


async def _audited_steps(tx: Transaction) -> list[str]:
    actions = (event.action for event in await recorded(tx, tx.tenant_id))
    return [each.removeprefix(ACTION_PREFIX) for each in actions if each.startswith(ACTION_PREFIX)]
