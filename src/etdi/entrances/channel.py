"""The gateway's end of a sandboxed server's one way to tools. Its first line names a server, or none for itself."""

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

    def interrupt(self) -> None:
        """The server runs on."""

    async def close(self, seconds: float) -> None:
        """The server runs on."""


class SandboxChannel:
    def __init__(self, features: Features, name: str, *, for_others: bool) -> None:
        self._features, self._home, self._name, self._open = features, features.home, name, 0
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
        return Gate(self._home, self._name, self._features)

    async def _serve_own(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        back, record = _Back(writer), self._home.servers.get(self._name)
        plan = Route(RunningServer(record.source, record.served_by), back)
        session = back.session = Connection(self._gate, lambda: plan, back.send, Caller(is_tool=True))
        try:
            await session.start()
            lines = Lines(back)
            while data := await reader.read(READ_BYTES):
                lines.feed(data)
                await writer.drain()
        finally:
            await session.close()

    async def _relay(self, callee: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        gateway = await asyncio.create_subprocess_exec(
            *self._home.command,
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


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(READ_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()
