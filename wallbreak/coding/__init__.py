"""Coding agents: the dialect of each client, its settings, the gateway and the MCP server."""
