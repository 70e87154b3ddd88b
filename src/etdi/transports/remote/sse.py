"""The HTTP+SSE transport of 2024-11-05: one stream carries all that the server says, and names a URL to post to."""

import asyncio

from yarl import URL

from etdi.core.errors import ServerError
from etdi.transports.remote.client import Client, Dropped, Response, chunks
from etdi.transports.remote.events import Events, Overlong
from etdi.transports.remote.streamable import STREAM, HttpError, SessionEnded, is_stream
from etdi.transports.remote.traffic import Outgoing, Traffic

_ENDPOINT_SECONDS = 10.0


class Sse:
    """One session of HTTP+SSE, which lasts as long as its stream."""

    def __init__(self, client: Client, traffic: Traffic) -> None:
        self._client, self._traffic = client, traffic
        self._listener: asyncio.Task[None] | None = None
        self._target: URL | None = None
        self._has_opened = asyncio.Event()  # set once there is a target, or there never will be
        self._failure: Exception = Dropped()
        self._waiting: set[asyncio.Event] = set()
        self.ended = False

    async def send(self, message: Outgoing) -> None:
        """Send a message, and wait until it is accepted or, for a request, answered.

        Raises `ServerError` or `Overlong`.
        """
        target, done = await self._open(), asyncio.Event()
        message.on_answer = done.set
        self._waiting.add(done)
        try:
            headers = {"content-type": "application/json"}
            async with await self._client.request("POST", target, headers, message.line) as response:
                if response.status == 404:
                    self.ended = True
                    raise SessionEnded(was_not_run=True)
                if response.status >= 300:
                    raise HttpError(response.status)
            if message.unanswered:
                await done.wait()
            if message.unanswered:
                raise self._failure
        finally:
            self._waiting.discard(done)

    async def _open(self) -> URL:
        """Open the stream if it is not open yet, and return the URL to post to."""
        self._listener = self._listener or asyncio.create_task(self._listen())
        await self._has_opened.wait()
        if self.ended or self._target is None:
            raise self._failure
        return self._target

    async def _listen(self) -> None:
        """Read the stream until it ends, and then wake every request that still waits."""
        try:
            async with (
                asyncio.timeout(_ENDPOINT_SECONDS) as deadline,
                await self._client.request("GET", self._client.url, {"accept": STREAM}) as response,
            ):
                if not is_stream(response):
                    raise HttpError(response.status)
                await self._read(response, deadline)
        except TimeoutError:
            self._failure = ServerError(f"the server named no endpoint within {_ENDPOINT_SECONDS:.0f} seconds")
        except (ServerError, Overlong) as error:
            self._failure = error
        finally:
            self.ended = True
            for event in (self._has_opened, *self._waiting):
                event.set()

    async def _read(self, response: Response, deadline: asyncio.Timeout) -> None:
        events = Events()
        async for chunk in chunks(response):
            await self._traffic.flowing.wait()
            for event in events.feed(chunk):
                if event.kind == b"message":
                    self._traffic.deliver(event.data)
                elif event.kind == b"endpoint" and self._target is None:
                    self._target = self._client.resolve(response.url, event.data.decode(errors="replace").strip())
                    deadline.reschedule(None)
                    self._has_opened.set()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
