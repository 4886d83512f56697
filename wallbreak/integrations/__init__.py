"""Where Wallbreak meets other software: agent frameworks, coding agents and MCP."""
