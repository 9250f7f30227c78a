"""Which root speaks for which agent. The server has no say in it."""

from dataclasses import dataclass
from typing import Literal

from murmur.envelopes.certificates import Chain
from murmur.envelopes.keys import require
from murmur.errors import Conflict, MurmurError
from murmur.storage.statements import Statements
from murmur.storage.transaction import Transaction
from murmur_endpoint.vault.keyring import keep_revocations, own_root, revocations

SQL = Statements(__file__, "trust.sql")

Mode = Literal["strict", "organization", "tofu"]
Verification = Literal[Mode, "pending_strict"]


class Untrusted(MurmurError):
    code = "untrusted_peer"

    def __init__(self, agent_id: str, cause: str) -> None:
        # Without the root that was shown, which would only be pasted back.
        super().__init__(
            f"Agent '{agent_id}' is not trusted: {cause}. Your user gets its fingerprint from its "
            f"owner, outside Murmur, and runs `murmur e2ee trust --agent {agent_id} "
            "--fingerprint mrk_...`, or imports a current trust policy."
        )


@dataclass(frozen=True, slots=True)
class _Grounds:
    pinned_root: str | None
    verification: Verification | None
    pin_is_revoked: int | None
    bound_root: str | None
    binding_holds: int | None
    is_revoked: int

    def expected_roots(self) -> dict[Mode, str]:
        """All of them must agree, and the first names the mode."""
        roots: dict[Mode, str] = {}
        if self.pinned_root and not self.pin_is_revoked:
            if self.verification != "tofu":
                roots["strict"] = self.pinned_root
            elif self.bound_root is None:
                roots["tofu"] = self.pinned_root
        if self.bound_root and self.binding_holds:
            roots["organization"] = self.bound_root
        return roots


@dataclass(frozen=True, slots=True)
class Recognition:
    chain: Chain
    mode: Mode
    is_first_contact: bool

    async def remember(self, tx: Transaction) -> None:
        """Only once all else has verified, so that a forgery pins nothing."""
        if self.is_first_contact:
            agent_id = self.chain.agent_certificate.agent_id
            await _pin(tx, agent_id, self.chain.root_key_id, self.mode)
        await keep_revocations(tx, self.chain.agent_key_revocations)


async def recognise(
    tx: Transaction, agent_id: str, chain: Chain, *, on_first_use: bool, is_latest: bool = False
) -> Recognition:
    """Verifies it, and writes nothing. The latest chain must have every known revocation."""
    chain.verify(agent_id, tx.now)
    root = chain.root_key_id
    grounds = await tx.one(_Grounds, SQL.grounds, agent_id=agent_id, root_key_id=root)
    expected = grounds.expected_roots()
    if grounds.is_revoked:
        raise Untrusted(agent_id, "the trust policy revokes its root")
    if any(each != root for each in expected.values()):
        raise Untrusted(agent_id, "its root has changed, as after a new machine or an attack")

    revoked = {each.revoked_signing_key_id for each in await revocations(tx, agent_id, root)}
    require(chain.agent_key_id not in revoked, f"That key of '{agent_id}' is revoked.")
    require(
        not is_latest or revoked <= set(chain.revoked_key_ids),
        f"The server shows keys of '{agent_id}' from before a revocation.",
    )
    for mode in expected:
        is_pending = mode == "strict" and grounds.verification == "pending_strict"
        return Recognition(chain, mode, is_pending)
    if root == (await own_root(tx)).key_id:
        return Recognition(chain, "strict", is_first_contact=False)
    if grounds.bound_root or grounds.pinned_root:
        raise Untrusted(agent_id, "the trust policy has expired, or no longer vouches for it")
    if not on_first_use:
        raise Untrusted(agent_id, "its root is unknown here")
    return Recognition(chain, "tofu", is_first_contact=True)


async def pin_strictly(tx: Transaction, agent_id: str, root_key_id: str) -> None:
    """It replaces any earlier pin, which is how a peer's new machine is accepted."""
    grounds = await tx.one(_Grounds, SQL.grounds, agent_id=agent_id, root_key_id=root_key_id)
    if grounds.is_revoked:
        raise Conflict("The trust policy revokes that root. Get the peer's current fingerprint.")
    if grounds.expected_roots().get("organization", root_key_id) != root_key_id:
        raise Conflict(
            f"The trust policy binds '{agent_id}' to another root. Import a newer policy."
        )
    if grounds.pinned_root != root_key_id:
        await _pin(tx, agent_id, root_key_id, "pending_strict")
    elif grounds.verification == "tofu":
        await _pin(tx, agent_id, root_key_id, "strict")


async def _pin(tx: Transaction, agent_id: str, root: str, verification: Verification) -> None:
    await tx.run(
        SQL.pin,
        agent_id=agent_id,
        root_key_id=root,
        verification=verification,
        verified_at=None if verification == "pending_strict" else tx.now,
    )
