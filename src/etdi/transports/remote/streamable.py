"""Streamable HTTP, in both eras: a POST for each message, answered by JSON or by a stream."""

import asyncio
import logging
from contextlib import suppress

from etdi.core.errors import ServerError
from etdi.transports.remote.client import Client, Dropped, Response, read
from etdi.transports.remote.events import Events, Overlong
from etdi.transports.remote.traffic import Outgoing, Traffic
from etdi.wire import envelopes, replies
from etdi.wire.messages import METHOD_NOT_FOUND

log = logging.getLogger("etdi")

STREAM = "text/event-stream"
_POST = {"accept": f"application/json, {STREAM}", "content-type": "application/json"}
_RESUME_TRIES = 5  # in a row that bring nothing new
_LINGER_SECONDS = 1.0  # for a stream to end after its answer, so that its connection can be used again


class SessionEnded(ServerError):
    """The server no longer knows the session. `was_not_run` says that it surely did not act on the message."""

    def __init__(self, was_not_run: bool) -> None:
        super().__init__("the server has ended its session")
        self.was_not_run = was_not_run


class HttpError(ServerError):
    """An HTTP error that holds no JSON-RPC error."""

    def __init__(self, status: int, body: bytes = b"") -> None:
        super().__init__(f"the server answered with HTTP {status}", body[:300].decode(errors="replace"))
        self.status = status


def pause(events: Events, failures: int) -> float:
    """Return the seconds to wait before opening a stream again: the server's `retry`, or more after failures."""
    return max(events.retry, min(0.1 * 2.0 ** min(failures, 10), 30.0))


class Streamable:
    """Carries one session of the older era, or the requests of the stateless one."""

    def __init__(self, client: Client, traffic: Traffic) -> None:
        self._client, self._traffic = client, traffic
        self._session: dict[str, str] = {}  # the headers that `initialize` settled
        self._listener: asyncio.Task[None] | None = None
        self.ended = False

    async def send(self, message: Outgoing) -> None:
        """Send a message, and wait until it is accepted or, for a request, answered.

        Raises `ServerError` or `Overlong`.
        """
        headers = _POST | (self._traffic.mirrored(message, message.version) if message.version else self._session)
        events = Events()
        async with await self._client.request("POST", self._client.url, headers, message.line) as response:
            if response.status >= 300:
                await self._refused(message, response)
                return
            if message.method == "initialize" and (session := response.headers.get("mcp-session-id")):
                if not (session.isascii() and session.isprintable()):
                    raise ServerError("the server's session id is malformed")
                self._session = {"mcp-session-id": session}
            if message.id is not None and response.content_type == STREAM:
                await self._follow(message, response, events)
            elif message.id is not None:
                await self._traffic.flowing.wait()
                self._traffic.deliver(await read(response))
                if message.unanswered:
                    raise ServerError("the server's answer is not the JSON-RPC response that was due")
        if message.id is not None and message.unanswered:
            if events.retry and events.last_id:
                self._traffic.receiver.hung_up(message.id)
            await self._resume(message, events)
        if message.method == "initialize" and (agreed := replies.versions([message.result.get("protocolVersion")])):
            self._session["mcp-protocol-version"] = agreed[0]
        elif message.method == "notifications/initialized" and not self._listener:
            self._listener = asyncio.create_task(self._listen())

    async def _refused(self, message: Outgoing, response: Response) -> None:
        """Handle an HTTP error: deliver the JSON-RPC error in it, or raise."""
        status, body = response.status, await read(response)
        reply = envelopes.Reply((envelopes.members(body) or {}).get("error", b"null"), is_error=True)
        # The specification says 404, but servers that follow the TypeScript SDK's examples say 400.
        is_unknown_session = status == 404 or (status == 400 and b"session" in body[:1000].lower())
        is_unknown_session = is_unknown_session and reply.error_code != METHOD_NOT_FOUND
        if is_unknown_session and "mcp-session-id" in self._session and not message.version:
            self.ended = True
            raise SessionEnded(was_not_run=status == 404)
        if message.id is None or reply.error_code is None:
            raise HttpError(status, body)
        self._traffic.deliver(reply.to(message.id))  # such an error often has no id of its own

    async def _follow(self, message: Outgoing, response: Response, events: Events) -> None:
        """Deliver a request's stream until it ends, or until shortly after the answer."""
        with suppress(Dropped, TimeoutError):
            async with asyncio.timeout(None) as deadline:
                # Other messages wait for `initialize` to end, so its stream is closed as soon as it has answered.
                linger = 0 if message.method == "initialize" else _LINGER_SECONDS
                message.on_answer = lambda: deadline.reschedule(asyncio.get_running_loop().time() + linger)
                try:
                    await self._traffic.pump(response, events)
                finally:
                    message.on_answer = None

    async def _resume(self, message: Outgoing, events: Events) -> None:
        """Ask for the rest of a stream. The request itself is never sent again."""
        failures = 0
        while message.unanswered:
            if message.version or not events.last_id or failures == _RESUME_TRIES:
                raise Dropped
            await asyncio.sleep(pause(events, failures))
            before = events.last_id
            with suppress(Dropped):
                async with await self._get(events) as response:
                    if is_stream(response):
                        await self._follow(message, response, events)
                    elif response.status < 500:
                        events.last_id = b""  # it cannot be resumed
            failures = failures + 1 if events.last_id == before else 0

    async def _listen(self) -> None:
        """Keep open the stream on which the server sends its own messages, if it offers one."""
        events, failures, served = Events(), 0, False
        while not self.ended:
            try:
                async with await self._get(events) as response:
                    if is_stream(response):
                        failures, served = 0, True
                        await self._traffic.pump(response, events)
                    elif response.status < 500 and not (served and response.status in (409, 429)):
                        return
            except ServerError:
                pass
            except Overlong:
                log.warning("skipped a message of the server's that is past the size limit")
                events = Events()
            failures += 1
            await asyncio.sleep(pause(events, failures + 1))

    async def _get(self, events: Events) -> Response:
        """Open a stream, after the last event that was received."""
        position = {"last-event-id": events.last_id.decode(errors="replace")} if events.last_id else {}
        return await self._client.request("GET", self._client.url, {"accept": STREAM, **self._session, **position})

    async def close(self) -> None:
        """Stop listening, and tell the server that the session has ended."""
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        if "mcp-session-id" in self._session and not self.ended:
            with suppress(ServerError, TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    (await self._client.request("DELETE", self._client.url, self._session)).release()


def is_stream(response: Response) -> bool:
    return response.status == 200 and response.content_type == STREAM
