"""An MCP server, through which one agent starts and prompts others."""
