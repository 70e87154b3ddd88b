"""A session whose host is on this process's standard streams."""

import asyncio
import logging
import os
import queue
import signal
import socket
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from etdi.core import limits
from etdi.core.errors import ServerError
from etdi.core.operations import PARENT_VARIABLE, Caller
from etdi.gate import Gate
from etdi.transports.lines import READ_BYTES, Lines
from etdi.transports.target import Route, Stderr
from etdi.wire.session import Connection

_SETTLE_SECONDS = 5.0
_FLUSH_SECONDS = 5.0


class ErrorStream:
    """A host that never reads stderr must stall neither etdi nor the server."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0
        self._terminal = os.isatty(2)
        self._thread = threading.Thread(target=self._drain, daemon=True)
        self._thread.start()

    def put(self, data: bytes) -> None:
        if self._queued - self._written < limits.STDERR_BYTES:
            self._queued += len(data)
            self._queue.put(data)

    def write(self, text: str) -> None:
        self.put(text.encode(errors="backslashreplace"))

    def _drain(self) -> None:
        while (data := self._queue.get()) is not None:
            with suppress(OSError):
                _write_all(2, data.replace(b"\x1b", b"^[") if self._terminal else data)
            self._written += len(data)

    def finish(self) -> None:
        self._queue.put(None)
        self._thread.join(0.5)


def _write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


class _Streams(asyncio.Protocol):
    """The protocol of both stdin and stdout."""

    def __init__(self) -> None:
        self.left = asyncio.Event()
        self.feed: Callable[[bytes], None] = lambda _data: None
        self.throttle: Callable[[bool], None] = lambda _paused: None
        self._backlogged = False
        self._threads: list[threading.Thread] = []

    async def open_output(self) -> None:
        self.output = await self._attach(1)
        self.output.set_write_buffer_limits(8 * limits.MIB)

    async def open_input(self) -> None:
        self.input = await self._attach(0)
        self.input.max_size = READ_BYTES

    async def _attach(self, fd: int) -> Any:
        loop, mode = asyncio.get_running_loop(), os.fstat(fd).st_mode
        if sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            connect = loop.connect_write_pipe if fd else loop.connect_read_pipe
            transport, _ = await connect(lambda: self, os.fdopen(fd, "wb" if fd else "rb", 0, closefd=False))
            if fd and stat.S_ISSOCK(mode):  # asyncio takes a readable one for closed; it may be half shut, or stdin too
                loop.remove_reader(fd)
            return transport
        # The event loop cannot wait on a file or on Windows's pipes, so a thread copies through a socket.
        near, far = socket.socketpair()
        thread = threading.Thread(target=_copy, args=(fd, far), daemon=True)
        thread.start()
        self._threads += [thread] * fd
        return (await loop.create_connection(lambda: self, sock=near))[0]

    def send(self, line: bytes) -> None:
        if not self.output.is_closing():
            self.output.write(line + b"\n")
            if self._backlogged and self.output.get_write_buffer_size() > limits.WAITING_BYTES:
                self.input.pause_reading()  # etdi's own replies pile up too, for a host that only writes

    def data_received(self, data: bytes) -> None:
        self.feed(data)

    def eof_received(self) -> None:
        self.feed(b"\n")

    def connection_lost(self, exc: Exception | None) -> None:
        self.left.set()

    def pause_writing(self) -> None:
        self._backlogged = True
        self.throttle(True)

    def resume_writing(self) -> None:
        self._backlogged = False
        self.input.resume_reading()
        self.throttle(False)

    async def flush(self) -> None:
        self.output.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                while self.output.get_write_buffer_size() or any(t.is_alive() for t in self._threads):
                    await asyncio.sleep(0.005)


def _copy(fd: int, far: socket.socket) -> None:
    with suppress(OSError), far:
        while data := far.recv(READ_BYTES) if fd else os.read(fd, READ_BYTES):
            _write_all(fd, data) if fd else far.sendall(data)


async def _guard(gate: Gate, plan: Callable[[Stderr], Route], stderr: ErrorStream) -> None:
    streams = _Streams()
    await streams.open_output()
    session = Connection(gate, lambda: plan(stderr.put), streams.send, Caller(is_tool=PARENT_VARIABLE in os.environ))

    def throttle(paused: bool) -> None:
        if session.upstream.link:
            session.upstream.link.throttle(paused)

    streams.feed, streams.throttle = Lines(session).feed, throttle
    try:
        await session.start()
        await streams.open_input()
        ends = [asyncio.create_task(event.wait()) for event in (streams.left, session.ended)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        died = None if streams.left.is_set() and session.upstream.link else session.upstream.ended
        await asyncio.sleep(0.01 if died else 0)  # a request that is already in the pipe gets its error
        await session.settle(_SETTLE_SECONDS)
    finally:
        await session.close()
        await streams.flush()
    if died:
        raise ServerError(died)


def run(gate: Gate, plan: Callable[[Stderr], Route]) -> None:
    """Returns when the host leaves. Raises `ServerError` if the server ends first."""
    stderr = ErrorStream()
    logging.basicConfig(stream=stderr, format=f"etdi: {gate.name}: %(message)s")
    sys.setrecursionlimit(limits.RESULT_NESTING + 200)

    async def main() -> None:
        task = asyncio.current_task()
        if task and sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await _guard(gate, plan, stderr)

    try:
        asyncio.run(main())
    finally:
        stderr.finish()
