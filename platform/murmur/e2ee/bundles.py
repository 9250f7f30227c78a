"""Agents' published keys. The first root that an id publishes stays, until it is reset."""

from dataclasses import dataclass

from murmur.agents.identity import Identity
from murmur.clock import iso
from murmur.e2ee.errors import RootChanged
from murmur.e2ee.models import PublishBundle, Published
from murmur.envelopes.certificates import Bundle, Chain, PrekeyCertificate
from murmur.envelopes.keys import require
from murmur.errors import Conflict, QuotaExceeded
from murmur.inbox.reading import reading_as
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction, Value
from murmur.tools.call import Call

SQL = Statements(__file__, "bundles.sql")


@dataclass(frozen=True, slots=True)
class Keys:
    agent_id: str
    generation: int
    chain: Chain
    fallback: PrekeyCertificate

    @classmethod
    def of_row(cls, agent_id: str, generation: int, chain: str, fallback: str) -> "Keys":
        fallback_prekey = PrekeyCertificate.model_validate_json(fallback)
        return cls(agent_id, generation, Chain.model_validate_json(chain), fallback_prekey)


@dataclass(frozen=True, slots=True)
class _Known:
    prekey_id: str
    is_claimed: bool


async def current_keys(tx: Transaction, agent_ids: list[str]) -> dict[str, Keys]:
    """An agent that is closed, or has none for its generation, is left out."""
    found = await tx.rows(Keys.of_row, SQL.current, agent_ids=agent_ids)
    return {keys.agent_id: keys for keys in found}


async def publish_agent_key_bundle(call: Call, request: PublishBundle) -> Published:
    bundle = request.bundle
    async with call.transaction() as tx:
        agent = await reading_as(tx, call, request.agent_id, request.session_key)
        agent.require_open()
        bundle.verify(agent.agent_id, tx.now)
        row = _as_row(agent, bundle)
        if before := await _locked_chain(tx, agent.agent_id):
            await _succeed(tx, before, bundle)
        else:
            call.service.store.require_room()
            await tx.run(SQL.create, **row)
        prekey_ids = [prekey.prekey_id for prekey in bundle.one_time_prekeys]
        known = await tx.rows(_Known, SQL.known_prekeys, prekey_ids=prekey_ids, **row)
        known_ids = {each.prekey_id for each in known}
        new = [prekey for prekey in bundle.one_time_prekeys if prekey.prekey_id not in known_ids]
        await tx.run(
            SQL.replace,
            prekey_ids=prekey_ids,
            new_ids=[prekey.prekey_id for prekey in new],
            certificates=[prekey.model_dump_json() for prekey in new],
            expiries=[prekey.expiry for prekey in new],
            **row,
        )
        if new:
            await _check_room(tx, call)
    claimed = [each.prekey_id for each in known if each.is_claimed]
    return Published(
        agent_id=agent.agent_id,
        root_key_id=bundle.root_key_id,
        fallback_prekey_id=bundle.fallback_prekey.prekey_id,
        one_time_prekey_count=len(prekey_ids) - len(claimed),
        claimed_prekey_ids=claimed,
        published_at=iso(tx.now),
    )


async def delete_keys(tx: Transaction, agent_id: str, expected_root_key_id: str) -> bool:
    """False if it has none."""
    chain = await _locked_chain(tx, agent_id)
    if chain is None:
        return False
    if chain.root_key_id != expected_root_key_id:
        raise Conflict(
            f"The root of '{agent_id}' is {chain.root_key_id}, not the one expected. Make sure "
            "that it is the lost one, and pass it as expected_root_key_id."
        )
    # First, since this waits for any claim that is taking one of its prekeys.
    await tx.run(SQL.delete, agent_id=agent_id)
    if await tx.value(bool, SQL.is_claimed, agent_id=agent_id):
        raise Conflict(
            f"Mail to or from '{agent_id}' is being sealed. Its claims expire within 5 minutes; "
            "try again then."
        )
    await tx.run(SQL.delete_claims, agent_id=agent_id)
    return True


async def _locked_chain(tx: Transaction, agent_id: str) -> Chain | None:
    found = await tx.column(str, SQL.lock, agent_id=agent_id)
    return Chain.model_validate_json(found[0]) if found else None


def _as_row(agent: Identity, bundle: Bundle) -> dict[str, Value]:
    return {
        "agent_id": agent.agent_id,
        "generation": agent.generation,
        "chain": bundle.chain.model_dump_json(),
        "fallback": bundle.fallback_prekey.model_dump_json(),
        "expires_at": min(bundle.agent_certificate.expiry, bundle.fallback_prekey.expiry),
    }


async def _succeed(tx: Transaction, before: Chain, bundle: Bundle) -> None:
    agent_id = before.agent_certificate.agent_id
    if before.root_key_id != bundle.root_key_id:
        raise RootChanged(agent_id, before.root_key_id)
    require(
        all(each in bundle.agent_key_revocations for each in before.agent_key_revocations),
        "The bundle alters or leaves out a published revocation. Publish from the current vault.",
    )
    if before.revoked_key_ids != bundle.revoked_key_ids:
        # Their private halves are erased, so mail that is sealed to them could never be read.
        await tx.run(SQL.void_claims, agent_id=agent_id, key_ids=bundle.revoked_key_ids)


async def _check_room(tx: Transaction, call: Call) -> None:
    """Only one-time prekeys can be refused, so a revocation can always be published."""
    call.service.store.require_room()
    if await tx.number(SQL.prekey_total) > (limit := call.settings.max_prekeys_per_tenant):
        remedy = "Publish with no new one-time prekeys, or close agents that have finished."
        raise QuotaExceeded("prekeys", limit, remedy)
