"""Arguments and results of the hooks' tools."""

from typing import Annotated, Literal

from pydantic import Field

from murmur.agents.models import RegisterAgent
from murmur.tenancy.principal import Authority
from murmur.tools.arguments import Arguments
from murmur.tools.fields import AgentId, SequenceNumber, SessionKey
from murmur.tools.results import Result

Occasion = Literal["session_start", "prompt", "tool_use"]


class HookEvent(RegisterAgent):
    event: Occasion
    after_sequence: SequenceNumber = 0


class Unread(Result):
    """All the unread mail, or none if no message of it is past the caller's sequence."""

    count: int
    from_orchestrator: int
    senders: list[str]
    inbox_version: int


class Briefing(Result):
    generation: int
    unread: Unread
    open_notices: int
    authority: Authority = "peer"
    # At a session's start, the orchestrator that serves the credential.
    orchestrator_id: str | None = None


class WatchInbox(Arguments):
    agent_id: AgentId
    session_key: SessionKey
    after_sequence: SequenceNumber = 0
    timeout_seconds: Annotated[float, Field(gt=0)] = 45
    wakeable: bool = True


class Watched(Result):
    unread: Unread
