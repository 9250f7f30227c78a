"""Arguments and results of the agent tools."""

from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from murmur.agents.metadata import Entries, Metadata
from murmur.tenancy.principal import Authority
from murmur.tools.arguments import Arguments
from murmur.tools.fields import DEFAULT_SESSION, AgentId, Cursor, Generation, SessionKey, ShortText
from murmur.tools.results import Result, is_absent

State = Literal["active", "inactive", "closed"]
StateFilter = Literal["active", "open", "inactive", "closed", "all"]
CloseRequestReason = Literal[
    "completed", "workspace_deleted", "superseded", "manual", "session_end"
]
CloseReason = Literal[CloseRequestReason, "dormant"]
Duration = Annotated[int | float, WithJsonSchema({"type": "number"})]


class Agent(Result):
    agent_id: str
    display_name: str
    authority: Authority
    metadata: Annotated[Entries, WithJsonSchema({"type": "object"})]
    state: State
    generation: int
    live_session_count: int
    lease_expires_at: str | None
    created_at: str
    last_seen_at: str
    closed_at: str | None
    close_reason: CloseReason | None
    wakeable: bool


class RegisterAgent(Arguments):
    agent_id: AgentId
    display_name: ShortText | None = None
    metadata: Metadata = Field(default_factory=dict)
    session_key: SessionKey = DEFAULT_SESSION


class Registered(Result):
    agent: Agent
    inbox_uri: str
    lease_minutes: Duration
    reopened: bool
    repository_diverged: bool
    retention_days: Duration


class GetAgent(Arguments):
    agent_id: AgentId


class FoundAgent(Result):
    agent: Agent


class ListAgents(Arguments):
    state: StateFilter = "active"
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000
    cursor: Cursor | None = None


class IdleAgent(Result):
    agent_id: str
    display_name: str
    last_seen_at: str


class AgentPage(Result):
    agents: list[Agent]
    next_cursor: str | None
    idle_agents: list[IdleAgent] | None = Field(default=None, exclude_if=is_absent)


class EndSession(Arguments):
    agent_id: AgentId
    expected_generation: Generation
    session_key: SessionKey = DEFAULT_SESSION
    end_default_session: bool = False
    reason: Literal["stop", "session_end"] = "stop"


class SessionsEnded(Result):
    ended: int
    generation: int | None


class CloseAgent(Arguments):
    agent_id: AgentId
    expected_generation: Generation
    reason: CloseRequestReason


class Closed(Result):
    agent: Agent
    already_closed: bool
    ended_sessions: int
    unread_count: int
