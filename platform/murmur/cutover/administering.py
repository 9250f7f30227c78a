"""What a tenant's administrator does about encryption."""

from murmur.audit.events import record
from murmur.clock import HOUR, iso
from murmur.cutover.advancing import end_cutover, latest_cutover
from murmur.cutover.models import (
    Cutover,
    Entitled,
    Entitlement,
    Reset,
    ResetIdentity,
    StartCutover,
    Transition,
    Transitioned,
)
from murmur.cutover.standing import (
    SQL,
    Obstacles,
    Standing,
    close_sessions,
    hold_still,
    lock_standing,
    move,
    standing,
)
from murmur.e2ee.bundles import delete_keys
from murmur.errors import Conflict
from murmur.ids import new_id
from murmur.outbox.entries import Priority, enqueue
from murmur.quoting import some_of
from murmur.storage.transaction import Transaction
from murmur.tenancy.stages import Stage
from murmur.tools.arguments import Arguments
from murmur.tools.call import Call

AGENTS_LISTED = 1000
_TARGETS = {
    "begin_provisioning": Stage.PROVISIONING,
    "block_plaintext_writes": Stage.BLOCKED,
    "enforce": Stage.ENFORCED,
    "rollback_off": Stage.OFF,
}


async def get_e2ee_entitlement(call: Call, request: Arguments) -> Entitled:
    async with call.transaction() as tx:
        return Entitled(entitlement=await _entitlement(tx, await standing(tx)))


async def transition_e2ee(call: Call, request: Transition) -> Transitioned:
    async with call.transaction() as tx:
        before = await lock_standing(tx)
        version = request.trust_policy_version or before.trust_policy_version
        after = Standing(_TARGETS[request.action], version)
        if after == before or (before.stage, after.stage) == (Stage.BLOCKED, Stage.PROVISIONING):
            if after.stage is Stage.OFF:
                # One that has yet to take its first step.
                await _supersede_cutover(tx)
            tenant = ("tenant", tx.tenant_id)
            await record(tx, call.principal, "tenant_e2ee.repeat", tenant, **dict(request))
            return Transitioned(changed=False, entitlement=await _entitlement(tx, before))

        _check_order(before, after, request)
        await hold_still(tx)
        await _check_preconditions(tx, before, after)
        await move(tx, call.principal, before, after, request.action)
        await _supersede_cutover(tx)
        entitlement = await _entitlement(tx, after)
        await close_sessions(tx)
        return Transitioned(changed=True, entitlement=entitlement)


async def start_e2ee_cutover(call: Call, request: StartCutover) -> Transitioned:
    async with call.transaction() as tx:
        now, latest = await lock_standing(tx), await latest_cutover(tx)
        if now.stage is Stage.ENFORCED:
            raise Conflict(
                "Encryption is enforced already. transition_e2ee with enforce raises the version."
            )
        now.check_version(request.trust_policy_version)
        running = latest if latest and latest.outcome is None else None
        if running and running.trust_policy_version != request.trust_policy_version:
            raise Conflict(
                f"A cutover to version {running.trust_policy_version} is running. End it first "
                "with transition_e2ee, or wait for it."
            )
        cutover_id = running.cutover_id if running else new_id()
        if not running:
            await tx.run(
                SQL.start,
                cutover_id=cutover_id,
                trust_policy_version=request.trust_policy_version,
                origin=now.stage,
                deadline=tx.now + int(request.deadline_hours * HOUR),
            )
            await enqueue(tx, "cutover", cutover_id, Priority.ADMINISTRATION)
        target = ("cutover", cutover_id)
        await record(tx, call.principal, "tenant_e2ee.cutover_start", target, **dict(request))
        return Transitioned(changed=not running, entitlement=await _entitlement(tx, now))


async def reset_e2ee_identity(call: Call, request: ResetIdentity) -> Reset:
    async with call.transaction() as tx:
        await lock_standing(tx)
        reset = await delete_keys(tx, request.agent_id, request.expected_root_key_id)
        await record(
            tx,
            call.principal,
            "tenant_e2ee_identity.reset",
            ("agent", request.agent_id),
            root_key_id=request.expected_root_key_id,
            reason=request.reason,
            reset=reset,
        )
        if reset:
            await close_sessions(tx)
        return Reset(reset=reset)


async def _supersede_cutover(tx: Transaction) -> None:
    if cutover_id := await end_cutover(tx, "superseded"):
        await enqueue(tx, "cutover", cutover_id, Priority.ADMINISTRATION)


def _check_order(before: Standing, after: Standing, request: Transition) -> None:
    state = before.stage.state
    if request.expected_state != state:
        raise Conflict(
            f"The state is '{state}', not '{request.expected_state}'. Look at "
            "get_e2ee_entitlement, and decide again."
        )
    if after.stage is not Stage.OFF and after.stage - before.stage not in (0, 1):
        raise Conflict(
            f"{request.action} is not the next step. The order is begin_provisioning, "
            "block_plaintext_writes, enforce; rollback_off leads back."
        )
    if request.trust_policy_version:
        before.check_version(request.trust_policy_version)


async def _check_preconditions(tx: Transaction, before: Standing, after: Standing) -> None:
    if (before.stage, after.stage) == (Stage.BLOCKED, Stage.ENFORCED):
        obstacles = await Obstacles.of(tx)
        lacks = [
            f"{what}: {some_of(list(agents))}."
            for what, agents in (
                ("Active agents without keys", obstacles.without_keys),
                ("Agents with unread plaintext", obstacles.backlogs),
            )
            if agents
        ]
        if lacks:
            raise Conflict(f"{' '.join(lacks)} Wait for them, or close them with close_agent.")
    if after.stage is Stage.OFF and (
        await tx.number(SQL.ciphertext) or await tx.value(bool, SQL.is_sealing)
    ):
        raise Conflict(
            "Encrypted mail is stored or being sealed, and nobody could read it after a rollback. "
            "Stop sending, and wait for it to expire."
        )


async def _entitlement(tx: Transaction, now: Standing) -> Entitlement:
    obstacles, latest = await Obstacles.of(tx), await latest_cutover(tx)
    cutover = None
    if latest:
        waiting = [] if latest.outcome else obstacles.agents_at(now.stage)[:AGENTS_LISTED]
        step = latest.step_at(now.stage)
        cutover = Cutover(step=step, deadline=iso(latest.deadline), waiting_for=waiting)
    return Entitlement(
        state=now.stage.state,
        plaintext_writes_blocked=now.stage >= Stage.BLOCKED,
        unread_plaintext_messages=sum(obstacles.backlogs.values()),
        unprovisioned_active_agents=len(obstacles.without_keys),
        retained_ciphertext_messages=await tx.number(SQL.ciphertext),
        trust_policy_version=now.trust_policy_version,
        agents_without_keys=obstacles.without_keys[:AGENTS_LISTED],
        agents_with_unread_plaintext=list(obstacles.backlogs)[:AGENTS_LISTED],
        cutover=cutover,
    )
