"""Pipes that carry MCP lines to a server: a child process, Streamable HTTP, or HTTP with SSE. They decide nothing."""
