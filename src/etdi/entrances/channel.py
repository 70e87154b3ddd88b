"""The gateway's end of a sandboxed server's one way to tools. Its first line names a server, or none for itself."""

import asyncio
import os
import sys
from contextlib import suppress
from functools import cached_property

from etdi.core.errors import EtdiError
from etdi.core.operations import PARENT_VARIABLE, SERVED_VARIABLE, Caller
from etdi.features.sandbox.network import end
from etdi.gate import Gate
from etdi.store.home import Home
from etdi.transports.lines import READ_BYTES, Lines
from etdi.transports.link import Receiver
from etdi.transports.target import Route
from etdi.wire.session import Connection

_CONNECTIONS = 16  # at a time, for one server


class _Back:
    """The link to a server that calls itself. Its first line is that call, and the rest are its answers."""

    remote = False

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self.session: Connection | None = None
        self._server: Receiver | None = None

    async def open(self, receiver: Receiver) -> None:
        self._server = receiver

    def send(self, line: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(line + b"\n")

    def receive(self, line: bytes) -> None:
        receiver, self.session = self.session or self._server, None
        if receiver:
            receiver.receive(line)

    def overlong(self, ends: bytes) -> None:
        self._writer.close()

    def throttle(self, paused: bool) -> None:
        """One call has one answer, so nothing piles up."""

    async def close(self) -> None:
        """The server runs on."""


class SandboxChannel:
    def __init__(self, home: Home, name: str, *, for_others: bool) -> None:
        self._home, self._name, self._open = home, name, 0
        self._marks = {PARENT_VARIABLE: name} | ({SERVED_VARIABLE: "1"} if for_others else {})

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The server gives only a name. What runs under that name is what etdi.toml says."""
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
        return Gate(self._home, self._name)

    async def _serve_own(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        back, record = _Back(writer), self._home.servers.get(self._name)
        plan = Route(record.source, back, record.served_by)
        session = back.session = Connection(self._gate, lambda: plan, back.send, Caller(is_tool=True))
        try:
            await session.start()
            lines = Lines(back)
            while data := await reader.read(READ_BYTES):
                lines.feed(data)
                await writer.drain()
        finally:
            await session.close()
            self._gate.flush()

    async def _relay(self, callee: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gateway = await asyncio.create_subprocess_exec(
            *etdi_command(self._home),
            *("run", callee),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={**os.environ, **self._marks},  # so each call needs a token
        )
        assert gateway.stdin and gateway.stdout
        requests = asyncio.create_task(_copy(reader, gateway.stdin))
        try:
            await _copy(gateway.stdout, writer)
        finally:
            requests.cancel()
            await end(gateway)


def etdi_command(home: Home) -> tuple[str, ...]:
    """-P, as the current folder may be one that the server can write to."""
    return sys.executable, "-P", "-m", "etdi", "--home", str(home.path)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(READ_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()
