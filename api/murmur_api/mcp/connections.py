"""What a client says about itself, in headers or once in `initialize`.

An Mcp-Session-Id is that statement, signed. It costs no memory, and any replica accepts it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from uuid import uuid4

import jwt
from pydantic import BaseModel, ConfigDict, ValidationError

from murmur.clock import SECOND, Clock
from murmur.errors import InvalidArgument
from murmur.settings import HttpSettings
from murmur.tenancy.principal import Principal
from murmur.tenancy.tokens import hash_of, unpadded
from murmur.tools.context import NO_CONTEXT, Context
from murmur_api.observation.record import note
from murmur_api.refusals import Refusal

SESSION_HEADER = "mcp-session-id"
ALGORITHM = "HS256"
REMEMBERED = 4096


class Claims(BaseModel):
    """Replicas of other releases read these too, so a new claim needs a default."""

    model_config = ConfigDict(frozen=True)

    # The connection, the credential's lineage and the expiry, under JWT's names.
    jti: str
    sub: str
    exp: int
    protocol: str
    context: Context = NO_CONTEXT
    core_tools_only: bool = False
    # Whether the client can show a person a form.
    has_forms: bool = False


@dataclass(frozen=True, slots=True)
class Preferences:
    context: Context
    core_tools_only: bool


class ConnectionIds:
    def __init__(self, key: bytes, settings: HttpSettings, clock: Clock) -> None:
        self._key = key
        self._lifetime = settings.connection_seconds
        self._clock = clock
        self._verified = lru_cache(REMEMBERED)(self._verify)

    def issue(
        self, principal: Principal, protocol: str, preferences: Preferences, *, has_forms: bool
    ) -> str:
        claims = Claims(
            jti=str(uuid4()),
            sub=principal.lineage_id,
            exp=self._clock() // SECOND + self._lifetime,
            protocol=protocol,
            context=preferences.context,
            core_tools_only=preferences.core_tools_only,
            has_forms=has_forms,
        )
        session_id = jwt.encode(claims.model_dump(exclude_defaults=True), self._key, ALGORITHM)
        note(session_hash=_session_hash(session_id))
        return session_id

    def read(self, session_id: str, principal: Principal) -> Claims:
        try:
            claims = self._verified(session_id)
            if claims.sub == principal.lineage_id and self._clock() < claims.exp * SECOND:
                note(session_hash=_remembered_hash(session_id), session_lookup="found")
                return claims
        except (jwt.InvalidTokenError, ValidationError):
            pass
        note(session_hash=_session_hash(session_id), session_lookup="not_found")
        raise Refusal(
            HTTPStatus.NOT_FOUND,
            "The Mcp-Session-Id is unknown, expired or another credential's. Initialize again; "
            "agents and their mail are not tied to it.",
        )

    def _verify(self, session_id: str) -> Claims:
        payload = jwt.decode(session_id, self._key, [ALGORITHM], options={"verify_exp": False})
        return Claims.model_validate(payload)


def _session_hash(session_id: str) -> str:
    return unpadded(hash_of(session_id))[:22]


# Only for ids that we signed, whose size is known.
_remembered_hash = lru_cache(REMEMBERED)(_session_hash)


def preferences_of(headers: Mapping[str, str], claims: Claims | None) -> Preferences:
    """Each from the request's own header, else from its `initialize`."""
    earlier = claims.context if claims else NO_CONTEXT
    context = _context(
        headers.get("x-murmur-repository") or earlier.repository,
        headers.get("x-murmur-branch") or None,
        headers.get("x-murmur-client", "").lower() or earlier.client,
        earlier.branch,
    )
    match headers.get("x-murmur-tools", "").lower():
        case "":
            return Preferences(context, claims is not None and claims.core_tools_only)
        case "core" | "all" as tools:
            return Preferences(context, tools == "core")
        case _:
            raise Refusal(HTTPStatus.BAD_REQUEST, "The header X-Murmur-Tools takes core or all.")


@lru_cache(REMEMBERED)
def _context(
    repository: str | None, branch_header: str | None, client: str | None, branch: str | None
) -> Context:
    try:
        if branch_header is not None:
            branch = _as_text(branch_header)
        return Context.read({"repository": repository, "branch": branch, "client": client})
    except InvalidArgument as error:
        problem = f"An X-Murmur context header is malformed: {error.message}"
        raise Refusal(HTTPStatus.BAD_REQUEST, problem) from None


def _as_text(header: str) -> str:
    """Some clients send a branch's name as UTF-8, and others as Latin-1."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header
