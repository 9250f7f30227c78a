"""Ending a notice: anyone resolves it, and only its creator withdraws it."""

from murmur.agents import sessions
from murmur.agents.identity import acting_as
from murmur.errors import Raced
from murmur.notices.errors import NotCreator, NoticeNotOpen, UnknownNotice
from murmur.notices.models import NoticeChange, Outcome, SettleNotice
from murmur.notices.records import SQL, load
from murmur.tools.call import Call
from murmur.tools.context import required_repository


async def resolve_notice(call: Call, request: SettleNotice) -> NoticeChange:
    return await _settle(call, request, "resolved")


async def withdraw_notice(call: Call, request: SettleNotice) -> NoticeChange:
    return await _settle(call, request, "withdrawn")


async def _settle(call: Call, request: SettleNotice, outcome: Outcome) -> NoticeChange:
    async with call.transaction() as tx:
        actor = await acting_as(tx, call.principal, request.actor_id)
        repository = required_repository(request.repository, call.context, actor)
        found = await load(tx, [request.notice_id])
        if not found or found[0].repository != repository:
            raise UnknownNotice(request.notice_id, repository)
        (notice,) = found
        if outcome == "withdrawn" and notice.creator_id != actor.agent_id:
            raise NotCreator(notice.creator_id)
        if notice.outcome == outcome:
            return NoticeChange(duplicate=True, notice=notice.shown(tx.now))
        if (state := notice.state(tx.now)) != "open":
            raise NoticeNotOpen(state)

        await sessions.renew(tx, call.settings, actor, request.session_key)
        was_open = await tx.run(
            SQL.settle,
            notice_id=notice.notice_id,
            outcome=outcome,
            settler_id=actor.agent_id,
            settler_generation=actor.generation,
            note=request.resolution_note,
        )
        if not was_open:
            raise Raced
        (settled,) = await load(tx, [notice.notice_id])
        return NoticeChange(duplicate=False, notice=settled.shown(tx.now))
