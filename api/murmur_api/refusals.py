"""The one place where failures become HTTP responses."""

from collections.abc import Mapping
from http import HTTPStatus

from litestar import Request, Response
from litestar.datastructures import State
from litestar.exceptions import HTTPException
from pydantic import JsonValue

from murmur.errors import InternalError, Unavailable
from murmur.logs import describe, log
from murmur_mcp.messages import BadMessage

_EXPLANATIONS = {
    404: "There is nothing at this path. MCP is served at /mcp.",
    405: "This path does not take that method.",
}


class Refusal(Exception):
    """Answered with `{"error": ...}`."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})
        self.body: dict[str, JsonValue] = {"error": message}


def respond_to_failure(
    _request: Request[object, object, State], error: Exception
) -> Response[dict[str, JsonValue]]:
    refusal = _as_refusal(error)
    headers = {"Cache-Control": "no-store", **refusal.headers}
    return Response(refusal.body, status_code=refusal.status, headers=headers)


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case BadMessage():
            refusal = Refusal(HTTPStatus.BAD_REQUEST, str(error))
            refusal.body = error.reply
            return refusal
        case Unavailable():
            return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, error.message, {"Retry-After": "1"})
        case HTTPException(status_code=status) if status < HTTPStatus.INTERNAL_SERVER_ERROR:
            return Refusal(status, _EXPLANATIONS.get(status, error.detail), error.headers)
        case _:
            log.error("request.crashed", **describe(error))
            return Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, InternalError().message)
