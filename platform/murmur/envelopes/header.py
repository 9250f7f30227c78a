"""An envelope's header: all that the server may know of a message, and can change nothing of."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from murmur.clock import DAY
from murmur.envelopes.canonical import nullable, structure, text, u32, u64
from murmur.envelopes.certificates import PrekeyClass
from murmur.envelopes.keys import digest
from murmur.envelopes.shapes import (
    LARGEST_BUCKET,
    SMALLEST_BUCKET,
    Agent,
    AgentKeyId,
    Dated,
    Id,
    Name,
    OrNull,
    Phrase,
    Positive,
    PrekeyId,
    RootKeyId,
    Shape,
)
from murmur.tenancy.principal import Authority
from murmur.tenancy.tokens import unpadded
from murmur.tools.context import RecordedContext
from murmur.tools.fields import Client, Repository

CIPHER_SUITE: Final = "x25519-xsalsa20-poly1305+ed25519"
PADDING_SCHEME: Final = "power-of-two-v1"
LONGEST_LIFE = 30 * DAY


class Provenance(Shape):
    sender_authority: Authority
    message_kind: Literal["message", "orchestration_request"]
    orchestrator_policy_id: Annotated[Id | None, OrNull]

    @classmethod
    def of(cls, authority: Authority, policy_id: str | None) -> "Provenance":
        return Provenance(
            sender_authority=authority,
            message_kind="orchestration_request" if policy_id else "message",
            orchestrator_policy_id=policy_id,
        )

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        is_request = self.message_kind == "orchestration_request"
        if is_request != (self.orchestrator_policy_id is not None):
            raise ValueError("must name a policy exactly when it is an orchestration_request")
        if is_request and self.sender_authority != "peer":
            raise ValueError("must have peer authority to be an orchestration_request")
        return self


class Header(Provenance, Dated):
    protocol: Literal["murmur-e2ee-v1"]
    cipher_suite: Literal["x25519-xsalsa20-poly1305+ed25519"]
    tenant_id: Id
    message_id: Id
    idempotency_key: Name
    broadcast_id: Annotated[Id | None, OrNull]
    pair_counter: Positive
    sender_id: Agent
    recipient_id: Agent
    thread_id: Name
    repository_name: Annotated[Repository | None, OrNull]
    branch_name: Annotated[Phrase | None, OrNull]
    client: Annotated[Client | None, OrNull]
    recipient_root_key_id: RootKeyId
    recipient_agent_key_id: AgentKeyId
    recipient_prekey_id: PrekeyId
    recipient_prekey_class: PrekeyClass
    sender_root_key_id: RootKeyId
    sender_agent_key_id: AgentKeyId
    padded_length: Annotated[int, Field(ge=SMALLEST_BUCKET, le=LARGEST_BUCKET)]
    padding_scheme: Literal["power-of-two-v1"]

    @property
    def context(self) -> RecordedContext:
        return RecordedContext(
            repository=self.repository_name, branch=self.branch_name, client=self.client
        )

    def outer(self) -> bytes:
        return structure(
            "outer",
            text(self.protocol, self.cipher_suite, self.tenant_id),
            text(self.message_id, self.idempotency_key),
            nullable(self.broadcast_id),
            u64(self.pair_counter),
            text(self.sender_id, self.recipient_id, self.thread_id),
            nullable(self.repository_name, self.branch_name, self.client),
            text(self.created_at, self.expires_at, self.sender_authority, self.message_kind),
            nullable(self.orchestrator_policy_id),
            text(self.recipient_root_key_id, self.recipient_agent_key_id),
            text(self.recipient_prekey_id, self.recipient_prekey_class),
            text(self.sender_root_key_id, self.sender_agent_key_id),
            u32(self.padded_length),
            text(self.padding_scheme),
        )


def delivery_id(broadcast_key: str, recipient_id: str) -> bytes:
    return structure("broadcast-delivery-id", text(broadcast_key, recipient_id))


def delivery_key(broadcast_key: str, recipient_id: str) -> str:
    """The idempotency key of one recipient's copy."""
    return f"eb_{unpadded(digest(delivery_id(broadcast_key, recipient_id)))}"
