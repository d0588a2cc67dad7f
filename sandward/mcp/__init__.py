"""A sandbox's tools, for any MCP client."""
