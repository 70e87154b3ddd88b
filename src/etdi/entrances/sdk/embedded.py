"""A connection inside the application's own process, with function calls in place of the two transports."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from mcp import MCPError
from pydantic import ValidationError

from etdi.core import jsontext
from etdi.core.definitions.comparison import RunningServer
from etdi.core.jsontext import Object
from etdi.core.operations import Caller, Sender
from etdi.entrances.connection import TICK_SECONDS, Connection
from etdi.entrances.decisions import Approver
from etdi.gate import Gate
from etdi.gate.launch import Route
from etdi.transports.link import Receiver
from etdi.wire import envelopes, messages
from etdi.wire.classify import ServerReply, classify
from etdi.wire.envelopes import Reply
from etdi.wire.messages import BadMessage, Id, Request

Send = Callable[[str, Object], Awaitable[Object]]  # takes a method and its params; raises `MCPError`

_numbers = itertools.count(1)


def request_of(method: str, params: Mapping[str, Any]) -> Request:
    """Make a request, which is held to the rules for a host's messages. Raises `MCPError`."""
    try:
        request = messages.parse(messages.encode({"id": next(_numbers), "method": method, "params": dict(params)}))
    except BadMessage as refusal:
        raise MCPError(refusal.code, str(refusal)) from None
    assert isinstance(request, Request)
    return request


def reply_of(outcome: Object | MCPError) -> Reply:
    """Turn a result or an error of the SDK's into the relay's form."""
    if isinstance(outcome, MCPError):
        return Reply(outcome.error.model_dump_json(exclude_none=True).encode(), is_error=True)
    return Reply(jsontext.quick(outcome))


def result_of(reply: Reply) -> Object:
    """Return a reply's result, or raise its error."""
    body: Object = json.loads(reply.body)
    if reply.is_error:
        raise MCPError(body["code"], body["message"], body.get("data"))
    return body


class EmbeddedConnection:
    """A `Connection` whose host and server are both reached by function calls. This object is also its `Link`.

    An application's request is sent with the function given to `serve`. `send_own` sends the requests that etdi makes
    itself, such as its lists.
    """

    def __init__(
        self, gate: Gate, running: RunningServer, send_own: Send, caller: Caller, approver: Approver | None = None
    ) -> None:
        self.remote = "url" in running.source
        self._send_own = send_own
        route = Route(running, self)
        self.connection = Connection(
            gate, lambda: route, self._to_application, caller, approver=approver, is_embedded=True
        )
        self._is_launched = False
        self._inboxes: dict[Id, asyncio.Queue[Object | Reply]] = {}  # the params to send, and then the final reply

    async def serve(self, request: Request, send: Send, sender: Sender | None = None) -> Object:
        """Take a request through the relay. `send` is called in this task, and only if the gate allows it."""
        if not self._is_launched:
            self._is_launched = True
            await self.connection.launch()
        inbox = self._inboxes[request.id] = asyncio.Queue()
        failure: MCPError | None = None
        try:
            self.connection.receive_parsed(request, sender)
            while not isinstance(news := await self._next(inbox), Reply):
                try:
                    answer = reply_of(await send(request.method, news))
                except MCPError as error:
                    answer, failure = reply_of(error), error
                self._receiver.receive(answer.to(request.id))
        finally:
            del self._inboxes[request.id]
            self.connection.relay.cancel(request.id)  # if the application gave up, or `send` failed
            self.connection.perform_effects()
            self.connection.gate.flush()  # the application may end before any timer
        # The SDK's own errors are about the connection, and their class tells a timeout from a refusal.
        if failure and (news == reply_of(failure) or (news.is_error and type(failure) is not MCPError)):
            raise failure
        return result_of(news)

    async def _next(self, inbox: "asyncio.Queue[Object | Reply]") -> Object | Reply:
        """Wait for news, and keep time for the relay meanwhile: nothing runs between the application's requests."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_SECONDS):
                    return await inbox.get()
            self.connection.tick()

    def _to_application(self, line: bytes) -> None:
        """Hand a reply to the request that waits for it.

        The relay's other messages are dropped, as a middleware can only answer the request that it was given.
        """
        if isinstance(found := classify(line), ServerReply) and found.id in self._inboxes:
            self._inboxes[found.id].put_nowait(found.reply)

    # As the connection's link

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver

    def send(self, line: bytes) -> None:
        parts = envelopes.members(line) or {}
        request, method = messages.as_id(envelopes.value(parts.get("id"))), envelopes.value(parts.get("method"))
        if request is None or method is None:  # the SDK sends its own notifications
            return
        params = envelopes.value(parts.get("params")) or {}
        if request in self._inboxes:
            self._inboxes[request].put_nowait(params)
        else:
            self.connection.spawn(self._carry(request, method, params))

    async def _carry(self, request: Id, method: str, params: Object) -> None:
        """Send a request of etdi's own, and give the relay its outcome."""
        try:
            self._receiver.receive(reply_of(await self._send_own(method, params)).to(request))
        except MCPError as error:
            self._receiver.receive(reply_of(error).to(request))
        except ValidationError:
            self._receiver.lost(request, f"the server's {method} is malformed")
        except Exception as error:
            self._receiver.lost(request, f"the server cannot be asked ({type(error).__name__})")

    def throttle(self, paused: bool) -> None:
        """Do nothing: each request has one answer, so nothing piles up."""

    def interrupt(self) -> None:
        """Do nothing: the application owns the server."""

    async def close(self, seconds: float) -> None:
        """Do nothing: the application owns the server."""
