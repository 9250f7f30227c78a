"""Who is in a thread of mail.

Anyone can put any thread id on a message, so writing in a thread opens nothing. Its members are
the two parties of its first message, and whoever a member sends a direct message in it. They see
all that members wrote. Anyone else, such as a broadcast's recipient, sees only its own mail.
"""

from dataclasses import dataclass

from murmur.errors import MurmurError, excerpt
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.threads.viewers import Viewer

SQL = Statements(__file__, "threads.sql")


class ThreadNotFound(MurmurError):
    code = "thread_not_found"

    def __init__(self, thread_id: str) -> None:
        super().__init__(
            f"You are in no thread '{excerpt(thread_id)}'. Pass the thread_id of a task, or of "
            "unexpired mail that you sent or received."
        )


@dataclass(frozen=True, slots=True)
class _Pair:
    # None for Murmur itself, and where the id has changed owner since.
    sender_id: str | None
    recipient_id: str | None
    # None for direct mail.
    entry_kind: str | None
    first_ordinal: int

    @property
    def parties(self) -> set[str]:
        return {each for each in (self.sender_id, self.recipient_id) if each is not None}


@dataclass(frozen=True, slots=True)
class Circle:
    """A thread as one viewer is in it."""

    # Empty unless the viewer is one of them.
    members: list[str]
    participants: list[str]
    # The members, and whoever the viewer has had mail with.
    correspondents: list[str]
    subject: str | None
    ref: str | None


@dataclass(frozen=True, slots=True)
class _Heading:
    subject: str | None
    ref: str | None


async def circle_of(tx: Transaction, viewer: Viewer, thread_id: str) -> Circle:
    pairs = await tx.rows(_Pair, SQL.pairs, thread_id=thread_id)
    everyone = _parties(pairs)
    own = set(await tx.column(str, SQL.own, agent_ids=sorted(everyone), **viewer.parameters()))
    if not own:
        raise ThreadNotFound(thread_id)
    members = _members(pairs)
    if members.isdisjoint(own):
        members = set()
    own_pairs = [pair for pair in pairs if pair.parties & own]
    seen = [pair for pair in pairs if pair.parties & own or pair.sender_id in members]
    heading = await tx.first(
        _Heading, SQL.heading, thread_id=thread_id, ordinal=seen[0].first_ordinal
    ) or _Heading(None, None)
    return Circle(
        members=sorted(members),
        participants=sorted(_parties(seen)),
        correspondents=sorted(members | _parties(own_pairs)),
        subject=heading.subject,
        ref=heading.ref,
    )


def _parties(pairs: list[_Pair]) -> set[str]:
    return {party for pair in pairs for party in pair.parties}


def _members(pairs: list[_Pair]) -> set[str]:
    if pairs[0].entry_kind == "broadcast":
        return set()
    members = pairs[0].parties
    direct = [pair for pair in pairs if pair.entry_kind is None]
    while invited := _parties([pair for pair in direct if pair.sender_id in members]) - members:
        members |= invited
    return members
