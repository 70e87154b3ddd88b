"""Several senders on one connection. Their ids and progress tokens may be equal, so each request gets an alias."""

import itertools
from typing import Generic, TypeVar

from msgspec import Struct

from etdi.core import jsontext
from etdi.wire import envelopes
from etdi.wire.envelopes import Members, Reply
from etdi.wire.messages import SUBSCRIPTION, Request, as_id, encode

T = TypeVar("T")

CANCELLED = "notifications/cancelled"
LISTEN = "subscriptions/listen"


class Routed(Struct, Generic[T], frozen=True):
    sender: T
    line: bytes  # with the sender's own id or token
    reply: Reply | None = None


class Aliases(Generic[T]):
    def __init__(self) -> None:
        self.open: dict[int, tuple[T, Request]] = {}
        self._numbers = itertools.count(1)

    def add(self, sender: T, request: Request) -> tuple[int, bytes]:
        """The alias, and the line to send on."""
        alias = next(self._numbers)
        self.open[alias] = sender, request
        line = replaced(request.line, ("id",), alias)
        if request.meta.get("progressToken") is not None:
            line = replaced(line, ("params", "_meta", "progressToken"), alias)
        return alias, line

    def cancel(self, alias: int) -> bytes | None:
        """The line to send on, unless the request has been answered."""
        return encode({"method": CANCELLED, "params": {"requestId": alias}}) if self.open.pop(alias, None) else None

    def route(self, line: bytes, parts: Members) -> Routed[T] | None:
        """None for a message that names no open request."""
        method = envelopes.value(parts.get("method"))
        if method is None:
            return self._route_reply(parts)
        if "id" in parts:
            return None
        path = {"notifications/progress": ("progressToken",), CANCELLED: ("requestId",)}.get(
            str(method), ("_meta", SUBSCRIPTION)
        )
        raw = parts.get("params")
        for key in path:
            raw = (envelopes.members(raw or b"") or {}).get(key)
        if (alias := _alias(raw)) not in self.open:
            return None
        sender, request = self.open[alias]
        if path == ("progressToken",):
            own = request.meta.get("progressToken")
        else:
            own = request.id if request.method == LISTEN else None
        return None if own is None else Routed(sender, replaced(line, ("params", *path), own))

    def _route_reply(self, parts: Members) -> Routed[T] | None:
        if (alias := _alias(parts.get("id"))) not in self.open or not (reply := reply_of(parts)):
            return None
        sender, request = self.open.pop(alias)
        if request.method == LISTEN:
            reply = Reply(replaced(reply.body, ("_meta", SUBSCRIPTION), request.id), reply.is_error)
        return Routed(sender, reply.to(request.id), reply)


def _alias(raw: bytes | None) -> int:
    alias = as_id(envelopes.value(raw))
    return alias if isinstance(alias, int) else 0


def reply_of(parts: Members) -> Reply | None:
    if parts.get("error", b"null") != b"null":
        return Reply(parts["error"], is_error=True)
    return Reply(parts["result"]) if "result" in parts else None


def replaced(data: bytes, path: tuple[str, ...], value: object) -> bytes:
    """`data` with `value` in place of the member at `path`, if it has one. Every other value keeps its bytes."""
    if not path:
        return jsontext.quick(value)
    parts = envelopes.members(data)
    if parts is None or path[0] not in parts:
        return data
    return envelopes.join(parts | {path[0]: replaced(parts[path[0]], path[1:], value)})
