"""The HTTP+SSE transport of 2024-11-05: one stream carries all that the server says, and names a URL to post to."""

import asyncio

from yarl import URL

from etdi.core.errors import ServerError
from etdi.transports.remote.client import Client, Dropped, Response, chunks
from etdi.transports.remote.events import Events, Overlong
from etdi.transports.remote.streamable import STREAM, Forgotten, HttpError, is_stream
from etdi.transports.remote.traffic import Outgoing, Traffic

_ENDPOINT_SECONDS = 10.0


class Sse:
    """One session, which lasts as long as its stream."""

    def __init__(self, client: Client, traffic: Traffic) -> None:
        self._client, self._traffic = client, traffic
        self._listener: asyncio.Task[None] | None = None
        self._target: URL | None = None
        self._settled = asyncio.Event()  # there is a target, or there never will be
        self._failure: Exception = Dropped()
        self._waiting: set[asyncio.Event] = set()
        self.ended = False

    async def send(self, message: Outgoing) -> None:
        """Returns once the message is accepted, or the request answered. Raises `ServerError` or `Overlong`."""
        target, over = await self._open(), asyncio.Event()
        message.on_answer = over.set
        self._waiting.add(over)
        try:
            headers = {"content-type": "application/json"}
            async with await self._client.request("POST", target, headers, message.line) as response:
                if response.status == 404:
                    self.ended = True
                    raise Forgotten(untouched=True)
                if response.status >= 300:
                    raise HttpError(response.status)
            if message.unanswered:
                await over.wait()
            if message.unanswered:
                raise self._failure
        finally:
            self._waiting.discard(over)

    async def _open(self) -> URL:
        self._listener = self._listener or asyncio.create_task(self._listen())
        await self._settled.wait()
        if self.ended or self._target is None:
            raise self._failure
        return self._target

    async def _listen(self) -> None:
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
            for event in (self._settled, *self._waiting):
                event.set()

    async def _read(self, response: Response, deadline: asyncio.Timeout) -> None:
        events = Events()
        async for chunk in chunks(response):
            await self._traffic.flowing.wait()
            for event in events.feed(chunk):
                if event.kind == b"message":
                    self._traffic.deliver(event.data)
                elif event.kind == b"endpoint" and self._target is None:
                    self._target = self._client.within(response.url, event.data.decode(errors="replace").strip())
                    deadline.reschedule(None)
                    self._settled.set()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
