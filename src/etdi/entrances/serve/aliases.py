"""Letting several senders use one connection.

Two senders may choose the same request id or progress token. So each request is sent on under a number of its own, its
alias, and whatever comes back under that number is given the sender's id or token again.
"""

import itertools
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import jsontext
from etdi.wire import envelopes
from etdi.wire.classify import ServerReply
from etdi.wire.envelopes import Reply, ServerMessage
from etdi.wire.messages import CANCELLED, LISTEN, SUBSCRIPTION, Request, as_id, encode

T = TypeVar("T")


class Routed(Struct, Generic[T], frozen=True):
    """A server's message, rewritten for the sender whom it concerns."""

    sender: T
    line: bytes  # with the sender's own id or token
    reply: Reply | None = None


class Aliases(Generic[T]):
    """The open requests of one connection, by alias. `T` is whatever identifies a sender."""

    def __init__(self) -> None:
        self.open: dict[int, tuple[T, Request]] = {}
        self._numbers = itertools.count(1)

    def add(self, sender: T, request: Request) -> tuple[int, Request]:
        """Return the alias, and the request to send on under it."""
        alias = next(self._numbers)
        self.open[alias] = sender, request
        line = replaced(request.line, ("id",), alias)
        if request.meta.get("progressToken") is not None:
            line = replaced(line, ("params", "_meta", "progressToken"), alias)
        return alias, replace(request, id=alias, line=line)

    def cancel(self, alias: int) -> bytes | None:
        """Forget a request, and return the notification that cancels it. Returns None if it has been answered."""
        return encode({"method": CANCELLED, "params": {"requestId": alias}}) if self.open.pop(alias, None) else None

    def route(self, message: ServerReply | ServerMessage) -> Routed[T] | None:
        """Find whom a message is for. Returns None if it names no open request."""
        if isinstance(message, ServerReply):
            return self._route_reply(message)
        if message.id is not None:
            return None
        paths = {"notifications/progress": ("progressToken",), CANCELLED: ("requestId",)}
        path, raw = paths.get(message.method, ("_meta", SUBSCRIPTION)), message.params
        for key in path:
            raw = (envelopes.members(raw or b"") or {}).get(key)
        alias = as_id(envelopes.value(raw))
        if not isinstance(alias, int) or alias not in self.open:
            return None
        sender, request = self.open[alias]
        if path == ("progressToken",):
            own = request.meta.get("progressToken")
        else:
            own = request.id if request.method == LISTEN else None
        return None if own is None else Routed(sender, replaced(message.line, ("params", *path), own))

    def _route_reply(self, message: ServerReply) -> Routed[T] | None:
        if not isinstance(message.id, int) or message.id not in self.open:
            return None
        (sender, request), reply = self.open.pop(message.id), message.reply
        if request.method == LISTEN:
            reply = Reply(replaced(reply.body, ("_meta", SUBSCRIPTION), request.id), reply.is_error)
        return Routed(sender, reply.to(request.id), reply)


def replaced(data: bytes, path: tuple[str, ...], value: object) -> bytes:
    """Return `data` with `value` in place of the member at `path`, if it has one. Other values keep their bytes."""
    if not path:
        return jsontext.quick(value)
    parts = envelopes.members(data)
    if parts is None or path[0] not in parts:
        return data
    return envelopes.join(parts | {path[0]: replaced(parts[path[0]], path[1:], value)})
