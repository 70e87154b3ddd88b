"""MCP as a state machine that does no input or output.

`Relay` stands between one host and one server. A driver feeds it each line that either side wrote, together with the
time, and then carries out the effects that it asks for: write this line, decide on this request, record this outcome.
The relay opens no file or socket, reads no clock, and knows nothing of the store. It decides nothing about trust
either: it makes sure that the gate is asked, with fresh lists, before anything is sent.

A tool call goes through these steps. `states.py` has the tables of legal moves, and any other move is an error.

1. `messages.parse` reads the host's line strictly, once. The line that is sent later is this very line.
2. The request waits in `lists.py` until the server has listed its definitions again.
3. The relay asks for a verdict with `Decide`. A denial is answered here, and the server hears nothing.
4. `server.py` sends the line, and believes a reply only for a request that is waiting for one.
5. The relay shows the reply to the gate with `Inspect`, reports the outcome with `Finished`, and passes it on.

Every other request takes the same steps, and skips those that it does not need.

Two protocol eras are in use. Up to 2025-11-25 a session starts with `initialize`. From 2026-07-28 it is stateless, and
each request carries the client's version and capabilities. The relay follows the host, and never translates.
"""
