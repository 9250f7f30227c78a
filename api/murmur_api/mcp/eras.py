"""Over HTTP, a header says which protocol a request speaks."""

from mcp.shared.inbound import (
    MCP_PROTOCOL_VERSION_HEADER,
    find_duplicated_routing_header,
    unsupported_protocol_version_rejection,
)
from mcp_types import HEADER_MISMATCH
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from murmur_api.exchange import Exchange
from murmur_api.mcp.connections import Claims
from murmur_mcp.messages import BadMessage, Message
from murmur_mcp.protocol import ASSUMED, Protocol, modern_protocol, rejected


def is_modern(exchange: Exchange) -> bool:
    version = exchange.headers.get(MCP_PROTOCOL_VERSION_HEADER)
    return version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS


def protocol_of(exchange: Exchange, message: Message, claims: Claims | None) -> Protocol:
    named = exchange.headers.get(MCP_PROTOCOL_VERSION_HEADER)
    if named is None:
        return Protocol(claims.protocol) if claims else ASSUMED
    if named in HANDSHAKE_PROTOCOL_VERSIONS:
        return Protocol(named)
    if repeated := find_duplicated_routing_header(exchange.header_pairs()):
        problem = f"The header {repeated} came twice. Send it once."
        raise BadMessage(HEADER_MISMATCH, problem, request_id=message.request_id)
    if unsupported := unsupported_protocol_version_rejection(named):
        raise rejected(message, unsupported)
    return modern_protocol(message, exchange.headers)
