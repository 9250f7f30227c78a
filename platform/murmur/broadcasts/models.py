"""Arguments and result of `broadcast_message`."""

from typing import Literal

from pydantic import Field

from murmur.agents.models import Duration
from murmur.inbox.models import Outgoing
from murmur.tools.arguments import Arguments
from murmur.tools.fields import Machine, Repository
from murmur.tools.results import Result, is_absent


class Audience(Arguments):
    repository: Repository | None = None
    machine: Machine | None = None
    include_idle: bool | None = None


class GivenAudience(Result):
    repository: str | None = Field(default=None, exclude_if=is_absent)
    machine: str | None = Field(default=None, exclude_if=is_absent)
    include_idle: bool | None = Field(default=None, exclude_if=is_absent)

    def selects_the_same_as(self, other: "GivenAudience") -> bool:
        return (
            self.repository == other.repository
            and self.machine == other.machine
            and bool(self.include_idle) == bool(other.include_idle)
        )


class BroadcastMessage(Outgoing):
    audience: Audience = Audience()


class Broadcast(Result):
    status: Literal["stored"]
    duplicate: bool
    broadcast_id: str
    thread_id: str
    audience: GivenAudience
    recipient_count: int
    pending_count: int
    created_at: str
    expires_at: str
    retention_days: Duration
