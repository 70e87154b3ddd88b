"""One HTTP request and its response, over ASGI."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from starlette.types import Receive, Send

from etdi.entrances.serve.refusal import Refusal
from etdi.entrances.serve.streams import Stream
from etdi.entrances.serve.telemetry import RequestLog

KEEP_ALIVE_SECONDS = 15.0  # proxies close a connection that is quiet for a minute

_SLOWEST_BYTES_A_SECOND = 64_000
_RETRY_MILLISECONDS = 500
_EVENT_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


class ClientLeft(Exception):
    """The client has closed the connection."""


class HttpExchange:
    """Reads one request's body, and writes its response as a whole or as server-sent events."""

    def __init__(self, receive: Receive, send: Send, request_log: RequestLog) -> None:
        self._receive, self._send, self.request_log = receive, send, request_log
        self.started = False
        self.size = 0  # of the body, so far

    async def read(self, declared: str, limit: int, seconds: float, hold: Callable[[int], None]) -> bytes:
        """Read the body, up to `limit` bytes. `declared` is its Content-Length, and `hold` is told each piece's size.

        It may take `seconds`, and longer while it keeps coming at a fair pace.
        """
        too_large = Refusal(413, f"the body is over {limit} bytes (serve.max_body_bytes)")
        if declared.isdecimal() and int(declared) > limit:
            raise too_large
        pieces: list[bytes] = []
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                while True:
                    event = await self._receive()
                    if event["type"] != "http.request":
                        raise ClientLeft
                    pieces.append(event["body"])
                    self.size += len(event["body"])
                    hold(len(event["body"]))
                    if self.size > limit:
                        raise too_large
                    if not event["more_body"]:
                        return b"".join(pieces)
                    timeout.reschedule(min(deadline + self.size / _SLOWEST_BYTES_A_SECOND, loop.time() + seconds))
        except TimeoutError:
            raise Refusal(408, "the body came too slowly (serve.read_seconds)", {"Connection": "close"}) from None

    async def answer(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        typed = {"Content-Type": "application/json"} if body else {}
        await self._start(status, {**typed, "Content-Length": str(len(body)), **(headers or {})})
        await self._send({"type": "http.response.body", "body": body})

    async def _start(self, status: int, headers: dict[str, str]) -> None:
        self.started, self.request_log.status = True, status
        lines = [(name.encode(), value.encode()) for name, value in {"Cache-Control": "no-store", **headers}.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": lines})

    def reader_of(self, stream: Stream) -> "StreamReader":
        """Start reading a stream that has just been attached. Call this only after the body has been read."""
        return StreamReader(stream, asyncio.ensure_future(self._disconnect()))

    async def _disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def events(self, reader: "StreamReader", *, prime: bool = False, until: float = math.inf) -> None:
        """Send the stream as server-sent events: to its end, or `until` a time, or until its reader is replaced."""
        stream = reader.stream
        await self._start(200, _EVENT_HEADERS)
        text = b""
        if prime:
            text = b"id: %b-%d\nretry: %d\ndata: \n\n" % (stream.name.encode(), stream.taken, _RETRY_MILLISECONDS)
        while reader.reading and time.time() < until:
            text += b"".join(_event(stream.name, number, line) for number, line in stream.take())
            if stream.ended or stream.hung_up:
                break
            await self._send({"type": "http.response.body", "body": text or b":\n\n", "more_body": True})
            text = b""
            await reader.wait(min(KEEP_ALIVE_SECONDS, until - time.time()))
        await self._send({"type": "http.response.body", "body": text})


def _event(stream: str, number: int, line: bytes) -> bytes:
    identity = b"id: %b-%d\n" % (stream.encode(), number) if stream else b""
    return b"%bevent: message\ndata: %b\n\n" % (identity, line)


class StreamReader:
    """Reads a stream, until the client leaves or another reader takes over."""

    def __init__(self, stream: Stream, disconnect: "asyncio.Future[None]") -> None:
        self.stream, self._news, self._disconnect = stream, stream.reader, disconnect
        disconnect.add_done_callback(lambda _future: self._detach())

    @property
    def reading(self) -> bool:
        return self._news is not None and self.stream.reader is self._news

    async def wait(self, seconds: float | None) -> None:
        """Wait until the stream has something to send or has ended, for `seconds` at most."""
        if self._news and self.reading and self.stream.is_quiet:
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._news.wait()

    def _detach(self) -> None:
        if self.reading:
            self.stream.detach()

    def close(self) -> None:
        self._disconnect.cancel()
        self._detach()
