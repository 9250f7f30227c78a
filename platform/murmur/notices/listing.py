"""A repository's notices, newest first."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainValidator, TypeAdapter

from murmur.agents.identity import acting_as
from murmur.agents.sessions import keep_alive
from murmur.clock import from_iso, iso
from murmur.notices.models import ListNotices, NoticePage
from murmur.notices.records import SQL, load
from murmur.tools.call import Call
from murmur.tools.context import required_repository
from murmur.tools.fields import Uuid
from murmur.tools.pages import fitting, read_cursor, record_cost, write_cursor

_Moment = Annotated[int, PlainValidator(lambda written: from_iso(str(written)))]
_POSITION = TypeAdapter(tuple[_Moment, Uuid])


@dataclass(frozen=True, slots=True)
class _Outline:
    notice_id: str
    created_at: int
    text_bytes: int

    def estimate(self) -> int:
        return record_cost(self.text_bytes)


async def list_notices(call: Call, request: ListNotices) -> NoticePage:
    before, after_id = read_cursor(request.cursor, _POSITION) if request.cursor else (None, None)
    async with call.transaction() as tx:
        actor = await acting_as(tx, call.principal, request.actor_id)
        repository = required_repository(request.repository, call.context, actor)
        await keep_alive(tx, call.settings, actor, request.session_key)
        found = await tx.rows(
            _Outline,
            SQL.outline,
            repository=repository,
            branch=request.branch,
            kind=request.kind,
            state=None if request.state == "all" else request.state,
            before=before,
            after_id=after_id,
            most=request.limit + 1,
        )
        page = fitting(found, request.limit, _Outline.estimate)
        stored = await load(tx, [row.notice_id for row in page])
        notices = [notice.shown(tx.now) for notice in stored]
    more = len(page) < len(found)
    return NoticePage(
        # A notice may have been settled between the two statements.
        notices=[notice for notice in notices if request.state in ("all", notice.state)],
        next_cursor=write_cursor(iso(page[-1].created_at), page[-1].notice_id) if more else None,
    )
