"""Offering a task: to an agent, a role or a repository."""

import json

from pydantic import TypeAdapter, ValidationError

from murmur.agents.addressing import resolve
from murmur.agents.identity import Identity, find
from murmur.agents.names import role_in
from murmur.errors import InvalidArgument, QuotaExceeded
from murmur.ids import new_id
from murmur.inbox.delivery import Author
from murmur.inbox.models import Intent
from murmur.quotas import Usage
from murmur.retries.once import once
from murmur.storage.transaction import Transaction
from murmur.tasks.dependencies import alert_creator
from murmur.tasks.entries import Entry, append, check_room
from murmur.tasks.errors import TaskNotFound
from murmur.tasks.models import CreateTask, Task
from murmur.tasks.records import SQL, StoredTask, addressees, lock, lock_all
from murmur.tasks.states import FINAL
from murmur.tools.call import Call
from murmur.tools.context import working_repository
from murmur.tools.fields import Slug

_ROLE = TypeAdapter[str](Slug)


async def task_create(call: Call, request: CreateTask) -> Task:
    async def create(tx: Transaction, creator: Identity) -> Task:
        offered_to = await _offer(tx, call, creator, request.to)
        blockers = await _unmet_blockers(tx, request.blocked_by)
        task = await _store(tx, call, request, offered_to, blockers)
        told = await addressees(tx, task)
        intent: Intent = "action_requested" if task.is_ready else "fyi"
        entry = Entry(Author.of(creator, call.context), request.content, "open", intent)
        await check_room(tx, call, task, entry, len(told))
        task = (await append(tx, call.settings, task, entry, told)).task
        for blocker in blockers:
            if blocker.status in FINAL:
                task = await alert_creator(tx, call.settings, task, blocker)
        return task.shown()

    return await once(call, request, Task, create)


async def _offer(tx: Transaction, call: Call, creator: Identity, target: str | None) -> str:
    if target is None:
        return f"repository:{working_repository(call.context, creator)}"
    if (role := role_in(target)) and not await find(tx, target):
        try:
            return f"role:{_ROLE.validate_python(role)}"
        except ValidationError:
            raise InvalidArgument(
                "'to' takes role:NAME with a name of up to 64 of a-z, 0-9, '.', '_' and '-'."
            ) from None
    addressee = await resolve(tx, target, creator.project)
    addressee.require_open()
    return f"agent:{addressee.agent_id}"


async def _unmet_blockers(tx: Transaction, thread_ids: list[str]) -> list[StoredTask]:
    """Locked, so that none is completed without seeing the task that is about to wait for it."""
    blockers = await lock_all(tx, thread_ids)
    if missing := set(thread_ids) - {blocker.thread_id for blocker in blockers}:
        raise TaskNotFound(min(missing))
    return [blocker for blocker in blockers if blocker.status != "completed"]


async def _store(
    tx: Transaction, call: Call, request: CreateTask, offered_to: str, blockers: list[StoredTask]
) -> StoredTask:
    limit = call.settings.max_unfinished_tasks_per_tenant
    if (await tx.one(Usage, SQL.usage)).records >= limit:
        raise QuotaExceeded("unfinished tasks", limit, "Complete or cancel some.")
    thread_id = new_id()
    kind, _, name = offered_to.partition(":")
    await tx.run(
        SQL.create,
        thread_id=thread_id,
        subject=request.subject,
        ref=request.ref,
        creator_id=request.agent_id,
        offered_to=offered_to,
        blocked_by=json.dumps(list(dict.fromkeys(request.blocked_by))),
        followers=json.dumps([name] if kind == "agent" else []),
        waiting=len(blockers),
    )
    await tx.run_each(
        SQL.block, ({"thread_id": thread_id, "blocker_id": each.thread_id} for each in blockers)
    )
    return await lock(tx, thread_id)
