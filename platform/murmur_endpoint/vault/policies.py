"""Signing an organization's trust policy, and importing one."""

from dataclasses import dataclass

from pydantic import ValidationError

from murmur.clock import DAY
from murmur.envelopes.keys import key_id, require
from murmur.envelopes.policies import MOST_POLICY_BYTES, POLICY_PROTOCOL, TrustPolicy
from murmur.envelopes.shapes import UNSIGNED
from murmur.errors import Conflict, InvalidArgument, excerpt
from murmur.quoting import some_of
from murmur.storage.transaction import Transaction
from murmur_endpoint.vault.keyring import own_root, window
from murmur_endpoint.vault.models import CreatedPolicy, CreatePolicy, ImportedPolicy, ImportPolicy
from murmur_endpoint.vault.trust import SQL


@dataclass(frozen=True, slots=True)
class _Imported:
    issuer_key_id: str
    version: int
    signature: bytes


@dataclass(frozen=True, slots=True)
class _Bound:
    agent_id: str
    root_key_id: str


async def create_trust_policy(tx: Transaction, request: CreatePolicy) -> CreatedPolicy:
    """Signs it with this vault's root. It holds here too only once it is imported."""
    root = await own_root(tx)
    created_at, expires_at = window(tx.now, request.validity_days * DAY)
    policy = TrustPolicy(
        protocol=POLICY_PROTOCOL,
        tenant_id=tx.tenant_id,
        issuer_key_id=key_id("mti_", root.public_key),
        issuer_public_key=root.public_key,
        version=request.version,
        created_at=created_at,
        expires_at=expires_at,
        bindings=sorted(request.bindings, key=lambda each: each.agent_id),
        revocations=sorted(request.revocations, key=lambda each: each.root_key_id),
        signature=UNSIGNED,
    ).signed_by(root.key)
    policy.verify(tx.tenant_id, tx.now)
    return CreatedPolicy(
        policy_json=_within_size(policy.model_dump_json()),
        issuer_key_id=policy.issuer_key_id,
        tenant_id=policy.tenant_id,
        version=policy.version,
    )


async def import_trust_policy(tx: Transaction, request: ImportPolicy) -> ImportedPolicy:
    policy, before = _parsed(request.policy_json), await tx.first(_Imported, SQL.policy)
    policy.verify(tx.tenant_id, tx.now)
    if before is None and request.issuer_key_id is None:
        raise InvalidArgument(
            "The first policy needs its issuer's mti_ fingerprint. Get it from the issuer, outside "
            "Murmur, and pass it as issuer_key_id (--issuer-fingerprint)."
        )
    require(
        request.issuer_key_id in (None, policy.issuer_key_id),
        "The policy's issuer is not the one that was named. Check the fingerprint and the file.",
    )
    changed = before is None or before.signature != policy.signature
    if before and changed:
        await _check_succession(tx, before, policy)
    if changed:
        await _store(tx, policy)
    return ImportedPolicy(
        changed=changed,
        issuer_key_id=policy.issuer_key_id,
        tenant_id=policy.tenant_id,
        version=policy.version,
        expires_at=policy.expires_at,
        binding_count=len(policy.bindings),
    )


def _within_size(policy_json: str) -> str:
    if len(policy_json.encode()) > MOST_POLICY_BYTES:
        raise InvalidArgument("A trust policy takes at most 1 MiB. Leave out agents that are gone.")
    return policy_json


def _parsed(policy_json: str) -> TrustPolicy:
    try:
        return TrustPolicy.model_validate_json(_within_size(policy_json.removeprefix("\ufeff")))
    except ValidationError as error:
        problem = error.errors()[0]
        where = excerpt(".".join(map(str, problem["loc"]))) or "the text"
        raise InvalidArgument(
            f"That is not a signed trust policy ({where}: {excerpt(problem['msg'], 200)}). "
            "Pass what create-trust-policy gave, unchanged."
        ) from None


async def _check_succession(tx: Transaction, before: _Imported, policy: TrustPolicy) -> None:
    if policy.issuer_key_id != before.issuer_key_id:
        raise Conflict(f"This vault takes this tenant's policies from {before.issuer_key_id} only.")
    if policy.version <= before.version:
        raise Conflict(f"Version {before.version} is imported. Another needs a higher version.")
    revoked = policy.revoked_roots
    if dropped := set(await tx.column(str, SQL.revoked_roots)) - revoked:
        raise Conflict(f"The policy drops the revocation of {some_of(sorted(dropped))}. Keep it.")
    bound = await tx.rows(_Bound, SQL.bindings)
    kept = {each.agent_id: each.root_key_id for each in bound if each.root_key_id not in revoked}
    rebound = [
        each.agent_id
        for each in policy.bindings
        if kept.get(each.agent_id, each.root_key_id) != each.root_key_id
    ]
    if rebound:
        raise Conflict(f"The policy gives {some_of(rebound)} a new root. Revoke the old one too.")


async def _store(tx: Transaction, policy: TrustPolicy) -> None:
    await tx.run(
        SQL.set_policy,
        issuer_key_id=policy.issuer_key_id,
        version=policy.version,
        signature=policy.signature,
        expires_at=policy.expiry,
    )
    await tx.run_each(SQL.bind, ({**dict(b), "version": policy.version} for b in policy.bindings))
    await tx.run_each(SQL.revoke_root, map(dict, policy.revocations))
