"""The gateway's end of the channel through which a sandboxed server calls tools.

A sandbox hides etdi's home, so a server in it cannot start a gateway of its own. It connects to this channel instead
(`features/sandbox/inside.py`). The first line that it sends names the server that it wants, and is empty for a call to
one of its own tools.
"""

import asyncio
import os
from contextlib import suppress
from functools import cached_property

from etdi.core.definitions.comparison import RunningServer
from etdi.core.errors import EtdiError
from etdi.core.operations import PARENT_VARIABLE, SERVED_VARIABLE, Caller
from etdi.entrances.connection import Connection
from etdi.gate import Gate
from etdi.gate.launch import Route
from etdi.gate.pipeline import Features
from etdi.transports.lines import READ_BYTES, Lines
from etdi.transports.link import Receiver
from etdi.transports.process import end

_CONNECTIONS = 16  # at a time, for one server


class _SelfCallLink:
    """The link to a server that calls itself, and so is both host and server on one socket.

    Its first line is the call. The rest are its answers to the gateway's lists, and to that call once it is allowed.
    """

    remote = False

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self.connection: Connection | None = None
        self._server: Receiver | None = None
        self._has_call = False

    async def open(self, receiver: Receiver) -> None:
        self._server = receiver

    def send(self, line: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(line + b"\n")

    def receive(self, line: bytes) -> None:
        if not self._has_call and self.connection:
            self._has_call = True
            self.connection.receive(line)
        elif self._server:
            self._server.receive(line)

    def overlong(self, ends: bytes) -> None:
        self._writer.close()

    def throttle(self, paused: bool) -> None:
        """Do nothing: one call has one answer, so nothing piles up."""

    def interrupt(self) -> None:
        """Do nothing: the server runs on."""

    async def close(self, seconds: float) -> None:
        """Do nothing: the server runs on."""


class SandboxChannel:
    """Serves the channel of the server `name`. `for_others` says that it runs for signed-in users."""

    def __init__(self, features: Features, name: str, *, for_others: bool) -> None:
        self._features, self._home, self._name, self._open = features, features.home, name, 0
        self._variables = {PARENT_VARIABLE: name} | ({SERVED_VARIABLE: "1"} if for_others else {})

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one connection. The server gives only a name, and etdi.toml says what runs under that name."""
        self._open += 1
        try:
            with suppress(OSError, ValueError, EtdiError):
                callee = (await reader.readline()).decode().removesuffix("\n")
                if self._open > _CONNECTIONS:
                    return
                if not callee:
                    await self._serve_own(reader, writer)
                elif self._home.config().server(callee).reachable:
                    writer.write(b"\n")
                    await self._relay(callee, reader, writer)
        finally:
            self._open -= 1
            writer.close()

    @cached_property
    def _gate(self) -> Gate:
        return Gate(self._home, self._name, self._features)

    async def _serve_own(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Take the server's call to one of its own tools through the gate."""
        link, state = _SelfCallLink(writer), self._home.servers.get(self._name)
        route = Route(RunningServer(state.source, state.served_by), link)
        connection = link.connection = Connection(self._gate, lambda: route, link.send, Caller(is_tool=True))
        try:
            await connection.start()
            lines = Lines(link)
            while data := await reader.read(READ_BYTES):
                lines.feed(data)
                await writer.drain()
        finally:
            await connection.close()

    async def _relay(self, callee: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Start `etdi run` for another server, outside the sandbox, and join it to the connection."""
        gateway = await asyncio.create_subprocess_exec(
            *self._home.command,
            *("run", callee),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={**os.environ, **self._variables},  # so each call needs a token
        )
        assert gateway.stdin and gateway.stdout
        requests = asyncio.create_task(_copy(reader, gateway.stdin))
        try:
            await _copy(gateway.stdout, writer)
        finally:
            requests.cancel()
            await end(gateway)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(READ_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()
