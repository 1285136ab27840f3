"""`keryx mcp`."""
