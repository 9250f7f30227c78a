"""Finding one's orchestrator and asking it. The credential's bindings decide, not the caller."""

from murmur.agents.errors import AgentClosed
from murmur.agents.identity import find
from murmur.errors import MurmurError, NotFound, Raced
from murmur.inbox.models import SendMessage
from murmur.inbox.sending import send_in
from murmur.orchestrators.models import (
    Asked,
    AskOrchestrator,
    FoundOrchestrator,
    FoundPolicy,
    GetDelegation,
    Orchestrator,
    Policy,
)
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tenancy.principal import Principal
from murmur.tools.arguments import Arguments
from murmur.tools.call import Call

SQL = Statements(__file__, "orchestrators.sql")


class NoOrchestrator(MurmurError):
    code = "no_orchestrator"

    def __init__(self) -> None:
        super().__init__(
            "No orchestrator policy applies to this credential. Ask your user instead. "
            "A tenant administrator can set one with set_orchestrator_policy."
        )


class OrchestratorClosed(MurmurError):
    code = AgentClosed.code

    def __init__(self, agent_id: str) -> None:
        super().__init__(
            f"Your orchestrator '{agent_id}' is closed until it runs again. Ask your user instead."
        )


async def get_orchestrator(call: Call, request: Arguments) -> FoundOrchestrator:
    async with call.transaction() as tx:
        policy = await applicable_policy(tx, call.principal)
    return FoundOrchestrator(
        caller_authority=call.principal.authority,
        orchestrator=policy.for_peers() if policy else None,
    )


async def ask_orchestrator(call: Call, request: AskOrchestrator) -> Asked:
    async with call.transaction() as tx:
        earlier = await tx.first(
            Orchestrator.of_row,
            SQL.asked_before,
            sender_id=request.sender_id,
            key=request.idempotency_key,
        )
        orchestrator = earlier or (await held_policy(tx, call.principal)).for_peers()
        question = SendMessage(recipient_id=orchestrator.agent_id, **dict(request))
        sent = await send_in(tx, call, question, orchestrator.policy_id)
    return Asked(
        status=sent.status,
        duplicate=sent.duplicate,
        message=sent.message,
        orchestrator=orchestrator,
        retention_days=sent.retention_days,
    )


async def get_delegation(call: Call, request: GetDelegation) -> FoundPolicy:
    async with call.transaction() as tx:
        policy = await tx.first(
            Policy.of_row,
            SQL.delegation,
            policy_id=request.policy_id,
            lineage_id=call.principal.lineage_id,
        )
    if policy is None:
        raise NotFound(
            "No policy with that id is assigned to this token. Pass the orchestrator_policy_id "
            "of a request in your inbox; if it is, the policy has been given to another."
        )
    return FoundPolicy(policy=policy)


async def applicable_policy(tx: Transaction, principal: Principal) -> Policy | None:
    return await tx.first(
        Policy.of_row,
        SQL.applicable,
        personal_id=principal.personal_id,
        repository=principal.repository,
        machine=principal.machine,
    )


async def takes_questions(tx: Transaction, policy: Policy) -> bool:
    agent = await find(tx, policy.agent_id)
    return agent is not None and agent.state != "closed"


async def held_policy(tx: Transaction, principal: Principal) -> Policy:
    """Locked apart from the choice, or a rotation under way would let a lesser policy win."""
    policy = await applicable_policy(tx, principal)
    if policy is None:
        raise NoOrchestrator
    if not await takes_questions(tx, policy):
        raise OrchestratorClosed(policy.agent_id)
    held = {"token_id": policy.orchestrator_token_id, "policy_id": policy.policy_id}
    if not (await tx.run(SQL.hold_token, **held) and await tx.run(SQL.hold_policy, **held)):
        raise Raced
    return policy
