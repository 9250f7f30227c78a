"""From a server's claim to an envelope that is safe to put."""

from dataclasses import dataclass

from murmur.clock import MINUTE, from_iso, iso
from murmur.e2ee.errors import ClaimExpired
from murmur.e2ee.models import Claim
from murmur.envelopes.canonical import PROTOCOL
from murmur.envelopes.header import CIPHER_SUITE, PADDING_SCHEME, Header
from murmur.envelopes.keys import require
from murmur.envelopes.sealing import Envelope, seal
from murmur.envelopes.shapes import SKEW, SMALLEST_BUCKET
from murmur.ids import new_id
from murmur.orchestrators.models import Orchestrator
from murmur.storage.transaction import Transaction
from murmur.tenancy.principal import Authority
from murmur.tools.results import Result
from murmur_endpoint.proxy.outbox import Draft, Entry, next_counter
from murmur_endpoint.vault.keyring import agent_key
from murmur_endpoint.vault.trust import Mode, recognise

LONGEST_CLAIM = 5 * MINUTE


@dataclass(frozen=True, slots=True)
class Route:
    """A claim, and what was asked for."""

    claim: Claim
    recipient_id: str
    orchestrator: Orchestrator | None = None
    broadcast_id: str | None = None


class Parcel(Result):
    """As it waits in the outbox."""

    claim_id: str
    envelope: Envelope
    verification_mode: Mode
    orchestrator: Orchestrator | None

    def arguments(self) -> dict[str, object]:
        return self.model_dump(include={"claim_id", "envelope"})


async def vet(tx: Transaction, route: Route, authority: Authority, *, on_first_use: bool) -> Mode:
    claim, policy_id = route.claim, route.orchestrator.policy_id if route.orchestrator else None
    require(claim.recipient_id == route.recipient_id, "The claim is for another recipient.")
    require(
        (claim.provenance.sender_authority, claim.provenance.orchestrator_policy_id)
        == (authority, policy_id),
        "The claim gives the message another authority or kind than was asked for.",
    )
    claimed_at, expires_at = from_iso(claim.claimed_at), from_iso(claim.expires_at)
    require(
        claimed_at <= tx.now + SKEW and 0 < expires_at - claimed_at <= LONGEST_CLAIM,
        "The claim's times are impossible. Check this machine's clock.",
    )
    if expires_at <= tx.now:
        raise ClaimExpired("The claim has expired, by this machine's clock.")
    recognition = await recognise(
        tx, claim.recipient_id, claim.bundle, on_first_use=on_first_use, is_latest=True
    )
    await recognition.remember(tx)
    return recognition.mode


async def seal_into_outbox(
    tx: Transaction, draft: Draft, route: Route, mode: Mode, earlier: Entry
) -> Parcel:
    claim, key = route.claim, await agent_key(tx, draft.sender_id)
    header = Header(
        protocol=PROTOCOL,
        cipher_suite=CIPHER_SUITE,
        tenant_id=tx.tenant_id,
        message_id=earlier.message_id or new_id(),
        idempotency_key=draft.key,
        broadcast_id=route.broadcast_id,
        pair_counter=await next_counter(tx, draft.sender_id, claim.recipient_id),
        sender_id=draft.sender_id,
        recipient_id=claim.recipient_id,
        thread_id=draft.thread_id or earlier.thread_id or new_id(),
        repository_name=draft.context.repository,
        branch_name=draft.context.branch,
        client=draft.context.client,
        created_at=iso(tx.now),
        expires_at=iso(claim.latest_expiry(key.certificate, tx.now)),
        recipient_root_key_id=claim.bundle.root_key_id,
        recipient_agent_key_id=claim.bundle.agent_key_id,
        recipient_prekey_id=claim.prekey_id,
        recipient_prekey_class=claim.prekey_class,
        sender_root_key_id=key.certificate.root_key_id,
        sender_agent_key_id=key.key_id,
        padded_length=SMALLEST_BUCKET,
        padding_scheme=PADDING_SCHEME,
        **dict(claim.provenance),
    )
    parcel = Parcel(
        claim_id=claim.claim_id,
        envelope=seal(header, draft.plaintext, claim.prekey.prekey_public_key, key.signer),
        verification_mode=mode,
        orchestrator=route.orchestrator,
    )
    await draft.save(tx, parcel, header.thread_id, header)
    return parcel
