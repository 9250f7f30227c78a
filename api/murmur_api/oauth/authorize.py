"""GET /oauth/authorize: sends the browser straight back to a known callback, with a code."""

import re
from http import HTTPStatus
from urllib.parse import urlencode

from murmur.connectors.codes import (
    CLIENT_ID,
    KNOWN_CALLBACKS,
    SCOPE,
    Terms,
    codes_per_minute,
    issue_code,
)
from murmur.errors import RateLimited, Unavailable
from murmur.service import Service
from murmur_api.exchange import Exchange
from murmur_api.gates.entrance import Entrance
from murmur_api.gates.rates import RateLimit
from murmur_api.oauth.terms import OAuthError, Parameters, issuer_of
from murmur_api.observation.record import note
from murmur_api.refusals import Overloaded

LONGEST_STATE = 512

_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


class AuthorizeEndpoint:
    def __init__(self, service: Service, entrance: Entrance) -> None:
        self._store = service.store
        self._settings = service.settings
        self._entrance = entrance
        self._callbacks = {*KNOWN_CALLBACKS, *service.settings.oauth_allowed_redirect_uris}
        self._rate = RateLimit(codes_per_minute(service.settings), "OAuth", service.store.clock)

    async def serve(self, exchange: Exchange) -> None:
        exchange.require_method("GET")
        issuer = issuer_of(self._entrance.origins, exchange.headers)
        given = Parameters(exchange.query)
        callback = self._callback(given)
        try:
            answer = {"code": await self._code(_terms(given, issuer, callback))}
        except OAuthError as error:
            note(error_class=error.code)
            answer = {"error": error.code, "error_description": error.description}
        if 0 < len(state := given.get("state")) <= LONGEST_STATE:
            answer["state"] = state
        location = f"{callback}?{urlencode({**answer, 'iss': issuer})}"
        exchange.response_headers.append((b"location", location.encode()))
        await exchange.end(HTTPStatus.FOUND)

    def _callback(self, given: Parameters) -> str:
        """Until it is known to be ours, no browser is sent there."""
        if given.get("client_id") != CLIENT_ID:
            raise OAuthError("invalid_client", f"client_id must be {CLIENT_ID}.")
        if (callback := given.get("redirect_uri")) not in self._callbacks:
            raise OAuthError(
                "invalid_request",
                "redirect_uri is not an allowed callback. The operator can add it to "
                "MURMUR_OAUTH_ALLOWED_REDIRECT_URIS.",
            )
        return callback

    async def _code(self, terms: Terms) -> str:
        try:
            async with self._entrance.admitting_anyone():
                self._rate.count()
                return await issue_code(self._store, self._settings, terms)
        except (Overloaded, RateLimited, Unavailable):
            raise OAuthError("temporarily_unavailable", "Try again in a minute.") from None


def _terms(given: Parameters, issuer: str, callback: str) -> Terms:
    given.refuse_repeats()
    if len(given.get("state")) > LONGEST_STATE:
        raise OAuthError("invalid_request", f"state takes at most {LONGEST_STATE} characters.")
    if (response_type := given.get("response_type")) != "code":
        code = "unsupported_response_type" if response_type else "invalid_request"
        raise OAuthError(code, "response_type must be code.")
    if given.get("scope") != SCOPE:
        raise OAuthError("invalid_scope", f"scope must be {SCOPE}.")
    resource, challenge = given.require_resource(issuer), given.get("code_challenge")
    if given.get("code_challenge_method") != "S256" or not _CHALLENGE.fullmatch(challenge):
        raise OAuthError("invalid_request", "Send a code_challenge, with the method S256.")
    return Terms(issuer, callback, resource, challenge)
