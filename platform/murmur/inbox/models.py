"""Arguments and results of the mail tools."""

from typing import Annotated, Literal

from pydantic import Field

from murmur.agents.models import Duration, State
from murmur.tenancy.principal import Authority
from murmur.tools.arguments import Arguments
from murmur.tools.context import NO_CONTEXT, Context, RecordedContext
from murmur.tools.fields import (
    DEFAULT_SESSION,
    AgentId,
    Content,
    Generation,
    PageSize,
    Ref,
    SequenceNumber,
    SessionKey,
    ShortText,
    Uuid,
)
from murmur.tools.results import Result

MessageKind = Literal["message", "orchestration_request", "system"]
Intent = Literal["fyi", "reply_requested", "action_requested"]


class Message(Result):
    message_id: str
    sequence: int
    thread_id: str
    sender_id: str
    recipient_id: str
    subject: str | None
    ref: str | None
    intent: Intent | None
    content: str
    context: RecordedContext
    sender_authority: Authority
    message_kind: MessageKind
    orchestrator_policy_id: str | None
    created_at: str
    expires_at: str
    read_at: str | None


class HistoryMessage(Message):
    sender_generation: int
    recipient_generation: int


class Outgoing(Arguments):
    """What a message and a broadcast have in common."""

    sender_id: AgentId
    content: Content
    subject: ShortText | None = None
    ref: Ref | None = None
    intent: Intent | None = None
    context: Context = NO_CONTEXT
    thread_id: ShortText | None = None
    idempotency_key: ShortText | None = None
    session_key: SessionKey = DEFAULT_SESSION

    @property
    def heading(self) -> tuple[str | None, str | None, Intent | None]:
        return self.subject, self.ref, self.intent


class SendMessage(Outgoing):
    recipient_id: AgentId


class Sent(Result):
    status: Literal["stored"]
    duplicate: bool
    message: Message
    recipient_state: State
    recipient_last_seen_at: str
    retention_days: Duration


class GetMessages(Arguments):
    agent_id: AgentId
    after_sequence: SequenceNumber | None = None
    limit: PageSize = 100
    unread_only: bool | None = None
    thread_id: ShortText | None = None
    session_key: SessionKey | None = None


class MessagePage(Result):
    agent_id: str
    inbox_version: int
    messages: list[Message]
    has_more: bool


class WaitForMessages(Arguments):
    agent_id: AgentId
    after_sequence: SequenceNumber | None = None
    timeout_seconds: Annotated[float, Field(ge=1)] = 20
    session_key: SessionKey | None = None


class Awaited(Result):
    agent_id: str
    messages: list[Message]
    timed_out: bool
    has_more: bool


class MarkMessagesRead(Arguments):
    agent_id: AgentId
    message_ids: Annotated[list[Uuid], Field(min_length=1, max_length=500)]
    session_key: SessionKey | None = None


class Marked(Result):
    read_at: str
    updated: int


class GetMessageHistory(Arguments):
    agent_id: AgentId
    generation: Generation
    after_sequence: SequenceNumber = 0
    limit: PageSize = 100
    unread_only: bool = False
    thread_id: ShortText | None = None


class HistoryPage(Result):
    agent_id: str
    generation: int
    inbox_version: int
    messages: list[HistoryMessage]
    has_more: bool
