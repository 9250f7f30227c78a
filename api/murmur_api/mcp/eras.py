"""Which protocol a request speaks: one of 2025's, with `initialize`, or 2026's, without."""

from dataclasses import dataclass

from mcp.shared.inbound import (
    MCP_PROTOCOL_VERSION_HEADER,
    InboundLadderRejection,
    classify_inbound_request,
    find_duplicated_routing_header,
    unsupported_protocol_version_rejection,
)
from mcp_types import HEADER_MISMATCH
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from murmur_api.mcp.connections import Claims
from murmur_api.mcp.exchange import Exchange
from murmur_api.mcp.messages import Message
from murmur_api.refusals import ProtocolRefusal

# What MCP says to assume of a client that names no version.
ASSUMED_VERSION = "2025-03-26"


@dataclass(frozen=True, slots=True)
class Protocol:
    version: str
    is_modern: bool = False
    client_info: object = None
    client_capabilities: object = None


def is_modern(exchange: Exchange) -> bool:
    version = exchange.headers.get(MCP_PROTOCOL_VERSION_HEADER)
    return version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS


def protocol_of(exchange: Exchange, message: Message, claims: Claims | None) -> Protocol:
    named = exchange.headers.get(MCP_PROTOCOL_VERSION_HEADER)
    if named is None or named in HANDSHAKE_PROTOCOL_VERSIONS:
        return Protocol(named or (claims.protocol if claims else ASSUMED_VERSION))
    if repeated := find_duplicated_routing_header(exchange.header_pairs()):
        problem = f"The header {repeated} came twice. Send it once."
        raise ProtocolRefusal(HEADER_MISMATCH, problem, request_id=message.request_id)
    body = {"method": message.method, "params": message.params}
    route = unsupported_protocol_version_rejection(named) or classify_inbound_request(
        body, headers=exchange.headers
    )
    if isinstance(route, InboundLadderRejection):
        raise ProtocolRefusal(
            route.code, route.message, request_id=message.request_id, data=route.data
        )
    return Protocol(route.protocol_version, True, route.client_info, route.client_capabilities)
