"""Key ids, digests and signatures, all from libsodium."""

from functools import lru_cache
from typing import Literal

from nacl.bindings import crypto_generichash_blake2b_salt_personal as blake2b
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from murmur.errors import MurmurError
from murmur.tenancy.tokens import unpadded

# A root, a root as a policy's issuer, an agent's signing key and a prekey.
Prefix = Literal["mrk_", "mti_", "mak_", "mpk_"]

REMEMBERED_SIGNATURES = 8192


class Unverified(MurmurError):
    code = "verification_failed"


def require(holds: object, cause: str) -> None:
    if not holds:
        raise Unverified(cause)


def digest(raw: bytes, key: bytes = b"") -> bytes:
    """BLAKE2b-256."""
    return blake2b(raw, digest_size=32, key=key)


def key_id(prefix: Prefix, public_key: bytes) -> str:
    return prefix + unpadded(digest(public_key))


def is_signed(public_key: bytes, message: bytes, signature: bytes) -> bool:
    try:
        VerifyKey(public_key).verify(message, signature)
    except BadSignatureError:
        return False
    return True


# For certificates, which are small and come again with every message.
is_certified = lru_cache(REMEMBERED_SIGNATURES)(is_signed)
