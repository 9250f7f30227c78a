"""What a task's end means for those that wait for it."""

from dataclasses import replace

from murmur.inbox.delivery import MURMUR
from murmur.settings import Settings
from murmur.storage.transaction import Transaction
from murmur.tasks.entries import Entry, append
from murmur.tasks.records import SQL, StoredTask, addressees, lock_all


async def settle_dependents(tx: Transaction, settings: Settings, finished: StoredTask) -> None:
    thread_ids = await tx.column(str, SQL.dependents, blocker_id=finished.thread_id)
    dependents = [task for task in await lock_all(tx, thread_ids) if task.status == "open"]
    if finished.status != "completed":
        for task in dependents:
            await alert_creator(tx, settings, task, finished)
    elif dependents:
        await tx.run(SQL.unblock, blocker_id=finished.thread_id)
        await tx.run(SQL.count_down, thread_ids=thread_ids)
        for task in dependents:
            if task.waiting == 1:
                await _announce_ready(tx, settings, replace(task, waiting=0))


async def alert_creator(
    tx: Transaction, settings: Settings, locked: StoredTask, blocker: StoredTask
) -> StoredTask:
    text = (
        f"Task '{locked.subject}' can never be ready: its blocker {blocker.thread_id} was "
        f"{blocker.status}. Cancel it, or create it anew without that blocker."
    )
    entry = Entry(MURMUR, text, intent="action_requested")
    return (await append(tx, settings, locked, entry, [locked.creator_id])).task


async def _announce_ready(tx: Transaction, settings: Settings, locked: StoredTask) -> None:
    text = f"Task '{locked.subject}' is ready: its blockers are completed. task_claim takes it."
    entry = Entry(MURMUR, text, intent="action_requested")
    await append(tx, settings, locked, entry, await addressees(tx, locked))
