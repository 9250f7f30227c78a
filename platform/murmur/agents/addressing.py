"""What a target names: an agent id, a role, `project:label`, or a label in one's own project."""

from dataclasses import dataclass

from murmur.agents.directory import agent_record
from murmur.agents.errors import AmbiguousTarget, LabelInOtherProject
from murmur.agents.identity import Identity, acting_as, find, require, unknown
from murmur.agents.models import FoundAgent, ResolveTarget, SetLabel
from murmur.agents.names import role_in
from murmur.errors import InvalidArgument
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tools.call import Call

SQL = Statements(__file__, "addressing.sql")

CANDIDATES_SHOWN = 20


@dataclass(frozen=True, slots=True)
class _Labelled:
    agent_id: str
    project: str


async def resolve(tx: Transaction, target: str, own_project: str) -> Identity:
    """The one agent that it names. Only an exact id names a closed one."""
    if agent := await find(tx, target):
        return agent
    if role := role_in(target):
        raise InvalidArgument(
            f"'{target}' is a role, and this takes one agent. To mail a role, call "
            f'broadcast_message with audience.role, as in {{"audience": {{"role": "{role}"}}}}.'
        )
    named_project, _, label = target.rpartition(":")
    labelled = await tx.rows(_Labelled, SQL.labelled, label=label)
    matches = [each for each in labelled if each.project == (named_project or own_project)]
    if len(matches) == 1:
        return await require(tx, matches[0].agent_id)
    candidates = {
        each.agent_id: f"{each.project}:{label}"
        for each in (matches or labelled)[:CANDIDATES_SHOWN]
    }
    if matches:
        raise AmbiguousTarget(target, candidates)
    if labelled and not named_project:
        raise LabelInOtherProject(label, own_project, candidates)
    raise await unknown(tx, target)


async def resolve_target(call: Call, request: ResolveTarget) -> FoundAgent:
    async with call.transaction() as tx:
        agent = await resolve(tx, request.target, request.project)
        return FoundAgent(agent=await agent_record(tx, agent.agent_id))


async def set_label(call: Call, request: SetLabel) -> FoundAgent:
    async with call.transaction() as tx:
        agent = await acting_as(tx, call.principal, request.agent_id)
        agent.require_open()
        await tx.run(SQL.set_label, agent_id=agent.agent_id, label=request.label)
        return FoundAgent(agent=await agent_record(tx, agent.agent_id))
