"""The facts about the request under way. Each is from a closed set, or is our own id."""

from contextvars import ContextVar
from typing import Literal, TypedDict, Unpack

Verdict = Literal["allowed", "rejected", "not_checked"]


class Record(TypedDict, total=False):
    # Of its end.
    timestamp: str
    request_id: str
    client_request_id: str | None
    trace_id: str | None
    span_id: str | None
    session_hash: str | None

    http_method: str
    http_route: str
    http_status_code: int
    duration_ms: float
    mcp_method: str | None
    mcp_tool: str | None
    principal_kind: Literal["anonymous", "tenant", "operator"]
    tenant_id: str | None
    tenant_role: str | None
    error_class: str | None
    response_finish: Literal["complete", "disconnected", "broken"]
    stream_rotated: bool
    outcome: Literal["success", "client_error", "server_error", "stream_error"]

    origin: Verdict
    authentication_capacity: Verdict
    request_capacity: Verdict
    stream_capacity: Verdict
    session_capacity: Verdict
    principal_rate_limit: Verdict
    tenant_rate_limit: Verdict

    credential: Literal["known", "unknown", "missing"] | None
    authentication: Literal["authenticated", "invalid", "backend_error"] | None
    session_lookup: Literal["found", "not_found"] | None
    authentication_capacity_scope: Literal["queue", "wait"] | None
    session_capacity_scope: Literal["connection", "tenant"] | None
    # Whose slots were used up.
    capacity_scope: Literal["process", "tenant", "principal", "anonymous"] | None


BLANK: Record = {
    "client_request_id": None,
    "trace_id": None,
    "span_id": None,
    "session_hash": None,
    "http_status_code": 500,
    "mcp_method": None,
    "mcp_tool": None,
    "principal_kind": "anonymous",
    "tenant_id": None,
    "tenant_role": None,
    "error_class": None,
    "response_finish": "broken",
    "stream_rotated": False,
    "origin": "not_checked",
    "authentication_capacity": "not_checked",
    "request_capacity": "not_checked",
    "stream_capacity": "not_checked",
    "session_capacity": "not_checked",
    "principal_rate_limit": "not_checked",
    "tenant_rate_limit": "not_checked",
    "credential": None,
    "authentication": None,
    "session_lookup": None,
    "authentication_capacity_scope": None,
    "session_capacity_scope": None,
    "capacity_scope": None,
}

CURRENT: ContextVar[Record] = ContextVar("record")


def note(**facts: Unpack[Record]) -> None:
    CURRENT.get().update(facts)
