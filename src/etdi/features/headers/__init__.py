"""Under `etdi serve`, a call's `Mcp-Param-*` headers must agree with its arguments.

MCP 2026-07-28 lets a tool's schema ask for some arguments to be repeated in HTTP headers, so that a proxy can route or
filter by them. If the two differed, a proxy in front of etdi would have judged another call than the one that runs.
The check follows the baseline's, because only a definition that may run can say which arguments are repeated.
"""
