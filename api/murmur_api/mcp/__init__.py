"""MCP over Streamable HTTP, with no state that ties a client to one replica."""
