"""The steps of a cutover. Each rechecks the database, so a late or repeated one is harmless."""

from dataclasses import dataclass, replace

from murmur.clock import SECOND
from murmur.cutover.models import Action, Outcome, Step
from murmur.cutover.standing import (
    SQL,
    Obstacles,
    Standing,
    close_sessions,
    hold_still,
    lock_standing,
    move,
)
from murmur.settings import Settings
from murmur.storage.transaction import Transaction
from murmur.tenancy.stages import Stage

_STEPS: dict[Stage, tuple[Step, Action]] = {
    Stage.OFF: ("starting", "begin_provisioning"),
    Stage.PROVISIONING: ("awaiting_keys", "block_plaintext_writes"),
    Stage.BLOCKED: ("awaiting_backlog", "enforce"),
}


@dataclass(frozen=True, slots=True)
class CutoverRecord:
    cutover_id: str
    trust_policy_version: int
    origin: int
    deadline: int
    outcome: Outcome | None

    def step_at(self, stage: Stage) -> Step:
        return self.outcome or _STEPS[stage][0]


@dataclass(frozen=True, slots=True)
class Progress:
    step: Step
    waiting_for: int = 0
    # None once it has ended.
    next_check_at: int | None = None


async def latest_cutover(tx: Transaction) -> CutoverRecord | None:
    return await tx.first(CutoverRecord, SQL.latest)


async def end_cutover(tx: Transaction, outcome: Outcome) -> str | None:
    """Returns its id, if one was running."""
    return next(iter(await tx.column(str, SQL.end, outcome=outcome)), None)


async def advance(
    tx: Transaction, settings: Settings, cutover_id: str, *, is_cancelled: bool = False
) -> Progress:
    """One stage at most."""
    now = await lock_standing(tx)
    cutover = await latest_cutover(tx)
    if cutover is None or cutover.cutover_id != cutover_id:
        return Progress("superseded")
    if cutover.outcome:
        return Progress(cutover.outcome)
    if is_cancelled or cutover.deadline <= tx.now:
        return await _roll_back(tx, now, cutover, "cancelled" if is_cancelled else "rolled_back")

    waiting = await _waiting_for(tx, now.stage)
    if not waiting:
        # Only now, since this holds up the whole tenant.
        await hold_still(tx)
        waiting = await _waiting_for(tx, now.stage)
    if not waiting:
        return await _step_on(tx, now, cutover)
    check_at = min(tx.now + int(settings.cutover_check_seconds * SECOND), cutover.deadline)
    await tx.run(SQL.schedule, moment=check_at)
    return Progress(cutover.step_at(now.stage), len(waiting), check_at)


async def _waiting_for(tx: Transaction, stage: Stage) -> list[str]:
    return [] if stage is Stage.OFF else (await Obstacles.of(tx)).agents_at(stage)


async def _step_on(tx: Transaction, before: Standing, cutover: CutoverRecord) -> Progress:
    after = replace(before, stage=Stage(before.stage + 1))
    if after.stage is Stage.ENFORCED:
        after = Standing(after.stage, cutover.trust_policy_version)
        await end_cutover(tx, "enforced")
        progress = Progress("enforced")
    else:
        progress = Progress(cutover.step_at(after.stage), next_check_at=tx.now)
    await move(tx, None, before, after, _STEPS[before.stage][1])
    await close_sessions(tx)
    return progress


async def _roll_back(
    tx: Transaction, before: Standing, cutover: CutoverRecord, outcome: Outcome
) -> Progress:
    await end_cutover(tx, outcome)
    if before.stage != cutover.origin:
        after = replace(before, stage=Stage(cutover.origin))
        await move(tx, None, before, after, f"cutover_{outcome}")
        await close_sessions(tx)
    return Progress(outcome)
