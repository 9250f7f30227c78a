"""Altered headers, for the server's checks and the proxy's alike."""

from uuid import uuid4

from murmur.clock import from_iso, iso
from murmur.envelopes.header import Header
from murmur.envelopes.sealing import Envelope, seal
from murmur.envelopes.shapes import from_b64
from murmur_endpoint.vault.keyring import agent_key


def altered(header, field):
    """The header with another value there, a well-formed one wherever there is one."""
    value = header[field]
    if field.endswith("key_id"):
        other = value[:4] + "A" * 43
    elif field.endswith("_at"):
        other = iso(from_iso(value) - 1)
    elif field in ("tenant_id", "message_id", "broadcast_id", "orchestrator_policy_id"):
        other = str(uuid4())
    else:
        other = {
            "sender_authority": "orchestrator",
            "message_kind": "orchestration_request",
            "recipient_prekey_class": "fallback",
        }.get(field, value * 2)
    return {**header, field: other}


async def signed_anew(peer, tenant, envelope, **changes):
    """As a sender with the real key, and a faulty proxy, could."""
    header = Header.model_validate({**envelope["header"], **changes})
    async with peer.vault.transaction(str(tenant.tenant_id)) as tx:
        key = await agent_key(tx, envelope["header"]["sender_id"])
    changed = Envelope.model_validate(envelope).model_copy(update={"header": header})
    return changed.signed_by(key.signer).model_dump()


async def sealed_anew(peer, tenant, stored, prekey, plaintext="forged", **changes):
    """Sound in every way but the changes. The prekey is the recipient's fallback."""
    own = {"recipient_prekey_id": prekey["prekey_id"], "recipient_prekey_class": "fallback"}
    header = Header.model_validate({**stored["envelope"]["header"], **own, **changes})
    async with peer.vault.transaction(str(tenant.tenant_id)) as tx:
        key = await agent_key(tx, header.sender_id)
    envelope = seal(header, plaintext, from_b64(prekey["prekey_public_key"]), key.signer)
    return {**stored, "envelope": envelope.model_dump()}
