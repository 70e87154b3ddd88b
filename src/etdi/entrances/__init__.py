"""The ways into etdi: `etdi run`, `etdi serve`, the SDK's middleware, DSH, and a sandboxed server's channel.

An entrance moves bytes, says who the caller is, and may supply an approver. `connection.py` is the one driver that
joins the relay to the gate, so every entrance that carries MCP takes the same path. DSH carries the messages itself,
and asks the gate directly.
"""
