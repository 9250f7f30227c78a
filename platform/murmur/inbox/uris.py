"""An inbox's address as an MCP resource."""

from urllib.parse import quote, unquote

from pydantic import TypeAdapter, ValidationError

from murmur.errors import InvalidArgument, excerpt
from murmur.tools.fields import AgentId

PREFIX = "murmur://inbox/"
TEMPLATE = PREFIX + "{agent_id}"

_AGENT_ID = TypeAdapter[str](AgentId)


def inbox_uri(agent_id: str) -> str:
    return PREFIX + quote(agent_id, safe="")


def agent_in(uri: str) -> str:
    written = unquote(uri.removeprefix(PREFIX))
    try:
        if uri.startswith(PREFIX) and _AGENT_ID.validate_python(written) == written:
            return written
    except ValidationError:
        pass
    raise InvalidArgument(
        f"'{excerpt(uri)}' is not an inbox. 'uri' takes {TEMPLATE}, as register_agent returns it."
    )
