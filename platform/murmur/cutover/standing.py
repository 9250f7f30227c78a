"""Where a tenant stands, what holds it back, and the one way in which it moves."""

from dataclasses import dataclass

from murmur.audit.events import record
from murmur.errors import Conflict
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tenancy.principal import Principal
from murmur.tenancy.stages import Stage

SQL = Statements(__file__, "cutover.sql")


@dataclass(frozen=True, slots=True)
class Standing:
    stage: Stage = Stage.OFF
    trust_policy_version: int | None = None

    @classmethod
    def of_row(cls, stage: int, trust_policy_version: int | None) -> "Standing":
        return cls(Stage(stage), trust_policy_version)

    def check_version(self, wanted: int) -> None:
        if wanted < (self.trust_policy_version or 0):
            raise Conflict(
                f"trust_policy_version never decreases. Pass {self.trust_policy_version} or more."
            )


@dataclass(frozen=True, slots=True)
class _Backlog:
    agent_id: str
    messages: int


@dataclass(frozen=True, slots=True)
class Obstacles:
    """To enforcement."""

    without_keys: list[str]
    # Each open agent's unread plaintext.
    backlogs: dict[str, int]

    @classmethod
    async def of(cls, tx: Transaction) -> "Obstacles":
        backlogs = await tx.rows(_Backlog, SQL.backlogs)
        without_keys = await tx.column(str, SQL.without_keys)
        return cls(without_keys, {each.agent_id: each.messages for each in backlogs})

    def agents_at(self, stage: Stage) -> list[str]:
        """Those that a cutover waits for. Mail is only worth waiting for once no more can come."""
        return sorted({*self.without_keys, *(self.backlogs if stage is Stage.BLOCKED else ())})


async def standing(tx: Transaction) -> Standing:
    return await tx.first(Standing.of_row, SQL.standing) or Standing()


async def lock_standing(tx: Transaction) -> Standing:
    return await tx.one(Standing.of_row, SQL.lock)


async def hold_still(tx: Transaction) -> None:
    """Waits for the tenant's writes that are under way, and keeps others back until the commit."""
    await tx.run(SQL.hold_still)


async def move(
    tx: Transaction, actor: Principal | None, before: Standing, after: Standing, action: str
) -> None:
    """The caller has checked the preconditions, under both locks."""
    version = after.trust_policy_version
    await tx.run(SQL.move, stage=after.stage, trust_policy_version=version)
    await record(
        tx,
        actor,
        "tenant_e2ee.transition",
        ("tenant", tx.tenant_id),
        transition=action,
        from_state=before.stage.state,
        to_state=after.stage.state,
        plaintext_writes_blocked=after.stage >= Stage.BLOCKED,
        trust_policy_version=version,
    )


async def close_sessions(tx: Transaction) -> None:
    """Ends the tenant's streams and waits. Last in a transaction, since its time is compared."""
    await tx.run(SQL.close_sessions)
