"""How each kind of outbox entry reaches its workflow. Doing so twice is harmless."""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from murmur_activities import contracts
from murmur_activities.contracts import (
    BroadcastInput,
    LeaseInput,
    RotationInput,
    SignupInput,
    Subject,
)

# The relay's transaction stays open meanwhile, and may idle for 15 s.
RPC_TIMEOUT = timedelta(seconds=5)


async def _start_or_wake_lease(client: Client, identity: Subject) -> None:
    await client.start_workflow(
        contracts.AGENT_LEASE,
        LeaseInput(identity),
        id=contracts.lease_workflow_id(identity.subject_id),
        task_queue=contracts.TASK_QUEUE,
        start_signal=contracts.RECHECK,
        static_summary=f"Lease of an agent of tenant {identity.tenant_id}",
        rpc_timeout=RPC_TIMEOUT,
    )


async def _start_broadcast(client: Client, broadcast: Subject) -> None:
    await client.start_workflow(
        contracts.BROADCAST,
        BroadcastInput(broadcast),
        id=contracts.broadcast_workflow_id(broadcast.subject_id),
        task_queue=contracts.TASK_QUEUE,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        static_summary=f"Broadcast in tenant {broadcast.tenant_id}",
        rpc_timeout=RPC_TIMEOUT,
    )


async def _start_or_wake_signup(client: Client, tenant: Subject) -> None:
    await client.start_workflow(
        contracts.SIGNUP,
        SignupInput(tenant.tenant_id),
        id=contracts.signup_workflow_id(tenant.tenant_id),
        task_queue=contracts.TASK_QUEUE,
        start_signal=contracts.RECHECK,
        static_summary=f"First steps of tenant {tenant.tenant_id}",
        rpc_timeout=RPC_TIMEOUT,
    )


async def _start_rotation(client: Client, token: Subject) -> None:
    await client.start_workflow(
        contracts.TOKEN_ROTATION,
        RotationInput(token),
        id=contracts.rotation_workflow_id(token.subject_id),
        task_queue=contracts.TASK_QUEUE,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        static_summary=f"Rotation of a token of tenant {token.tenant_id}",
        rpc_timeout=RPC_TIMEOUT,
    )


STARTS: dict[str, Callable[[Client, Subject], Awaitable[None]]] = {
    "lease": _start_or_wake_lease,
    "broadcast": _start_broadcast,
    "signup": _start_or_wake_signup,
    "rotation": _start_rotation,
}
