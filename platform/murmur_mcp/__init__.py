"""A tool registry served as an MCP server."""
