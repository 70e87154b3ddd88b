"""The gateway's own relay, with function calls in place of its two transports."""

import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp import MCPError
from pydantic import ValidationError

from etdi.core import jsontext
from etdi.core.definitions.snapshot import View
from etdi.core.errors import EtdiError
from etdi.core.jsontext import Object
from etdi.core.operations import Caller
from etdi.gate import Gate
from etdi.wire import messages, replies
from etdi.wire.envelopes import Reply
from etdi.wire.host import HostSide
from etdi.wire.lister import Lister
from etdi.wire.messages import BadMessage, Id, Request
from etdi.wire.relay import Relay
from etdi.wire.upstream import Upstream
from etdi.wire.watch import Watch

Send = Callable[[str, Object], Awaitable[Object]]  # a method and its params, to a result; raises `MCPError`

_numbers = itertools.count(1)


def request_of(method: str, params: Mapping[str, Any]) -> Request:
    """Held to the rules for a host's messages."""
    try:
        request = messages.parse(messages.encode({"id": next(_numbers), "method": method, "params": dict(params)}))
    except BadMessage as refusal:
        raise MCPError(refusal.code, str(refusal)) from None
    assert isinstance(request, Request)
    return request


def identity_of(meta: Mapping[str, Any]) -> Object:
    """The part of a stateless request's `_meta` that every request must repeat."""
    return {key: meta[key] for key in (messages.VERSION, messages.CAPABILITIES, messages.CLIENT_INFO) if key in meta}


def reply_of(outcome: Object | MCPError) -> Reply:
    if isinstance(outcome, MCPError):
        return Reply(outcome.error.model_dump_json(exclude_none=True).encode(), is_error=True)
    return Reply(jsontext.quick(outcome))


def result_of(reply: Reply) -> Object:
    body: Object = json.loads(reply.body)
    if reply.is_error:
        raise MCPError(body["code"], body["message"], body.get("data"))
    return body


class _Application(HostSide):
    def __init__(self) -> None:
        super().__init__(lambda _line: None)
        self.replies: dict[Id, Reply] = {}

    def reply(self, request: Request, reply: Reply) -> None:
        self.open.pop(request.id, None)
        self.replies[request.id] = reply

    async def ask(self, method: str, params: Object) -> None:
        """A middleware cannot send its client a request, so an approval stays pending."""


class _Server(Upstream):
    def __init__(self, send: Send) -> None:
        super().__init__(lambda _initiative: None, lambda _reason: None)
        self.cleared: dict[Id, tuple[bytes, Callable[[Reply], None]]] = {}
        self._send = send

    def forward(self, request: Id, line: bytes, on_reply: Callable[[Reply], None]) -> None:
        self.cleared[request] = line, on_reply

    async def ask(self, method: str, params: Object) -> Reply:
        try:
            return reply_of(await self._send(method, params))
        except MCPError as error:
            return reply_of(error)
        except ValidationError:
            return replies.lost(f"the server's {method} is malformed")


class Conduit:
    """One view of one server. `send` carries etdi's own requests, and `meta` is as for a `Lister`."""

    def __init__(self, gate: Gate, view: View, meta: Object, send: Send, *, remote: bool = False) -> None:
        self._gate, self._host, self._server = gate, _Application(), _Server(send)
        self._relay = Relay(gate, self._host, self._server)
        self.watch = Watch(gate, Lister(self._server, view, meta, self._busy), lambda: remote or self._busy())

    def _busy(self) -> bool:
        return self._relay.calls.running > 0

    async def serve(self, request: Request, caller: Caller, send: Send) -> Object:
        """`send` is called in this task, and only if the gate lets the request through."""
        self._host.register(request, caller)
        try:
            if reply := await self._relay.serve(request, self.watch):
                return result_of(reply)
            line, on_reply = self._server.cleared.pop(request.id)
            try:
                on_reply(reply_of(await send(request.method, json.loads(line)["params"])))
            except MCPError as error:
                on_reply(reply_of(error))
                if self._host.replies[request.id].is_error and not self._host.replies[request.id].own:
                    raise  # as it is, since its class tells a timeout from a refusal
            return result_of(self._host.replies[request.id])
        except EtdiError as error:
            return result_of(replies.error(messages.INTERNAL_ERROR, f"etdi could not serve this request: {error}"))
        finally:
            self._host.replies.pop(request.id, None)
            self._host.cancel(request.id)
            self._gate.flush()  # the application may end before the relay's timer
