"""The server's end of the channel through which it calls tools from inside its sandbox.

etdi's home is out of reach there, so this decides nothing. `entrances/channel.py` is the gateway's end.
"""

import asyncio
import json
import os
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from etdi.core import limits
from etdi.core.errors import UsageError
from etdi.core.jsontext import Object
from etdi.transports.lines import READ_BYTES
from etdi.wire.envelopes import Reply

# A symbolic link whose target is the channel's address. A variable would not reach a process that the server starts,
# as the SDKs' stdio clients drop most variables.
SIGNPOST = "/dev/etdi-channel"
CLOSED = "closed"


def is_sandboxed() -> bool:
    return os.path.lexists(SIGNPOST)


def _address() -> tuple[str, int]:
    host, _, port = os.readlink(SIGNPOST).partition(":")  # noqa: PTH115 - it is no path
    if host == CLOSED:
        raise UsageError("a sandboxed server can call tools only if etdi's home has a chains.json")
    return host, int(port)


def join(callee: str) -> None:
    """Join this process's standard streams to the server `callee`."""
    with socket.create_connection(_address()) as channel:
        channel.sendall(f"{callee}\n".encode())
        if not channel.recv(1):
            raise UsageError(f"a sandboxed server can call {callee} only if etdi.toml gives its command or URL")

        def send() -> None:
            with suppress(OSError):
                while data := os.read(0, READ_BYTES):
                    channel.sendall(data)
                channel.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        while data := channel.recv(READ_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


async def call_own(request: bytes, serve: Callable[[str, Object], Awaitable[Reply]]) -> Reply:
    """Have the gateway decide a call to this very server. `serve` answers its list, and the call if it is allowed."""
    reader, writer = await asyncio.open_connection(*_address(), limit=limits.LINE_BYTES)
    try:
        writer.write(b"\n" + request + b"\n")
        async for line in reader:
            message = json.loads(line)
            if "method" not in message:
                return Reply(json.dumps(message.get("error") or message["result"]).encode(), "error" in message)
            if "id" in message:
                reply = await serve(message["method"], message.get("params", {}))
                writer.write(reply.to(message["id"]) + b"\n")
        raise UsageError("the gateway did not take the call")
    finally:
        writer.close()
