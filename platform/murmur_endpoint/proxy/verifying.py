"""The checks on one incoming message, in the protocol's order. One that fails writes nothing."""

from dataclasses import dataclass

from pydantic import JsonValue, TypeAdapter, ValidationError

from murmur.clock import from_iso
from murmur.e2ee.models import Stored
from murmur.envelopes.header import Header
from murmur.envelopes.keys import Unverified, digest, require
from murmur.envelopes.sealing import unseal
from murmur.envelopes.shapes import SKEW, Agent, Id
from murmur.errors import MurmurError
from murmur.inbox.messages import Selection
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur.tools.fields import LONGEST_CONTENT
from murmur_endpoint.proxy.models import Rejected, VerifiedMessage
from murmur_endpoint.vault.keyring import own_root
from murmur_endpoint.vault.prekeys import erase_if_one_time, private_prekey
from murmur_endpoint.vault.trust import Recognition, Untrusted, recognise

SQL = Statements(__file__, "received.sql")

# One sentence for every cause, so that nobody learns which check a forgery passed.
FAILED = (
    "The message failed verification, or is sealed to keys that this vault does not hold. "
    "mark_messages_read drops it."
)

_ID, _AGENT = TypeAdapter[str](Id), TypeAdapter[str](Agent)


class Erased(MurmurError):
    code = "erased"

    def __init__(self) -> None:
        super().__init__("mark_messages_read erased its text, which cannot be decrypted again.")


@dataclass(frozen=True, slots=True)
class _Cached:
    sequence: int
    digest: bytes
    progress: str
    message: str | None


@dataclass(frozen=True, slots=True)
class Opened:
    message: VerifiedMessage
    was_shown: bool

    def is_among(self, selection: Selection) -> bool:
        """Whatever the server put on the page."""
        is_in_thread = selection.thread_id in (None, self.message.thread_id)
        return is_in_thread and not (selection.unread_only and self.was_shown)


async def open_message(
    tx: Transaction, agent_id: str, sequence: int, raw: JsonValue, *, on_first_use: bool
) -> Opened | Rejected:
    try:
        return await _open(tx, agent_id, Stored.model_validate(raw), on_first_use=on_first_use)
    except (Untrusted, Erased) as error:
        return _rejected(raw, sequence, error)
    except (Unverified, ValidationError):
        return _rejected(raw, sequence, Unverified(FAILED))


async def _open(tx: Transaction, agent_id: str, stored: Stored, *, on_first_use: bool) -> Opened:
    header, chain = stored.envelope.header, stored.sender_chain
    await _check_address(tx, agent_id, header)
    recognition = await recognise(tx, header.sender_id, chain, on_first_use=on_first_use)
    stored.envelope.verify(chain)

    whole = digest(stored.envelope.canonical() + stored.envelope.signature + _chain_bytes(stored))
    cached = await tx.first(_Cached, SQL.find, agent_id=agent_id, message_id=header.message_id)
    if cached is None:
        message = await _decrypt(tx, stored, recognition, whole)
    else:
        require((cached.sequence, cached.digest) == (stored.tenant_sequence, whole), "A replay.")
        if cached.message is None:
            raise Erased
        message = VerifiedMessage.model_validate_json(cached.message)
    was_shown = cached is not None and cached.progress == "shown"
    return Opened(message.model_copy(update={"read_at": stored.read_at}), was_shown)


async def _check_address(tx: Transaction, agent_id: str, header: Header) -> None:
    created_at = from_iso(header.created_at)
    require(
        created_at <= tx.now + SKEW and header.expiry > max(created_at, tx.now),
        "It has expired, or is from the future.",
    )
    require(
        (header.tenant_id, header.recipient_id, header.recipient_root_key_id)
        == (tx.tenant_id, agent_id, (await own_root(tx)).key_id),
        "It is another's.",
    )


async def _decrypt(
    tx: Transaction, stored: Stored, recognition: Recognition, whole: bytes
) -> VerifiedMessage:
    header = stored.envelope.header
    plaintext = unseal(stored.envelope, await private_prekey(tx, header))
    message = VerifiedMessage.of(header, stored.tenant_sequence, plaintext, recognition.mode)
    require(len(message.content) <= LONGEST_CONTENT, "It is too long.")
    is_new = await tx.run(
        SQL.record,
        agent_id=header.recipient_id,
        message_id=header.message_id,
        sequence=stored.tenant_sequence,
        digest=whole,
        sender_id=header.sender_id,
        sender_root_key_id=header.sender_root_key_id,
        pair_counter=header.pair_counter,
        thread_id=header.thread_id,
        expires_at=header.expiry,
        message=message.model_dump_json(),
    )
    require(is_new, "The pair has used its counter.")
    await erase_if_one_time(tx, header)
    await recognition.remember(tx)
    return message


def _chain_bytes(stored: Stored) -> bytes:
    """Canonical, since the digest is stored and JSON's order of keys could change."""
    chain = stored.sender_chain
    signed = (chain.agent_certificate, *chain.agent_key_revocations)
    return b"".join(each.canonical() + each.signature for each in signed)


def _rejected(raw: JsonValue, sequence: int, error: MurmurError) -> Rejected:
    header = _member(_member(raw, "envelope"), "header")
    return Rejected(
        message_id=_if_valid(_ID, _member(header, "message_id")),
        sequence=sequence,
        claimed_sender_id=_if_valid(_AGENT, _member(header, "sender_id")),
        code=error.code,
        reason=error.message,
    )


def _member(value: JsonValue, name: str) -> JsonValue:
    return value.get(name) if isinstance(value, dict) else None


def _if_valid(kind: TypeAdapter[str], value: JsonValue) -> str | None:
    try:
        return kind.validate_python(value)
    except ValidationError:
        return None
