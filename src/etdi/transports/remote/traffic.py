"""The messages that are on their way to a server, and the answers that come back."""

import asyncio
import json
import logging
from collections.abc import Callable

import msgspec

from etdi.core import jsontext, limits
from etdi.core.jsontext import Object
from etdi.transports.link import Receiver
from etdi.transports.remote.client import Response, chunks
from etdi.transports.remote.events import Events
from etdi.wire import envelopes, mirror
from etdi.wire.messages import VERSION, Id, as_id, member

log = logging.getLogger("etdi")


class Outgoing:
    """A line that the session has checked, or that etdi wrote."""

    def __init__(self, line: bytes) -> None:
        message = json.loads(line)
        self.line = line
        self.method: str = message.get("method", "")  # empty for a response
        self.id = as_id(message.get("id")) if self.method else None  # only a request awaits an answer
        self.params = member(message, "params")
        meta = member(self.params, "_meta")
        self.version = str(meta[VERSION]) if VERSION in meta and self.method != "initialize" else None  # if stateless
        self.answer: envelopes.Members | None = None
        self.task: asyncio.Task[None] | None = None
        self.on_answer: Callable[[], object] = bool

    @property
    def unanswered(self) -> bool:
        return self.id is not None and self.answer is None

    @property
    def result(self) -> Object:
        return member({"result": envelopes.value((self.answer or {}).get("result"))}, "result")


class Traffic:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.open: dict[Id, Outgoing] = {}
        self.flowing = asyncio.Event()  # clear while the host is slow to read
        self.flowing.set()
        self._mirrors: dict[str, mirror.Mirrors] = {}
        self._warned = False

    def mirrored(self, message: Outgoing, version: str) -> dict[str, str]:
        mirrors = self._mirrors.get(str(message.params.get("name"))) if message.method == "tools/call" else None
        return mirror.headers(version, message.method, message.params, mirrors or {})

    async def pump(self, response: Response, events: Events) -> None:
        """Deliver a stream's messages until it ends."""
        events.restart()
        async for chunk in chunks(response):
            await self.flowing.wait()
            for event in events.feed(chunk):
                if event.kind == b"message":
                    self.deliver(event.data)

    def deliver(self, data: bytes) -> None:
        parts = envelopes.members(data)
        if parts is None and data.lstrip().startswith(b"["):
            for line in _batch(data):
                self.deliver(line)
            return
        if parts and "method" not in parts and ("result" in parts or "error" in parts):
            request = as_id(envelopes.value(parts.get("id")))
            if request is not None and (message := self.open.pop(request, None)):
                message.answer = parts
                message.on_answer()
                if message.version and message.method == "tools/list" and "result" in parts:
                    data = self._learn(parts) or data
        self.receiver.receive(data)

    def _learn(self, parts: envelopes.Members) -> bytes | None:
        """Note which arguments are mirrored. Returns the list without the tools that a client must drop, if any."""
        if not (self._mirrors or mirror.ANNOTATION.encode() in parts["result"]):
            return None
        try:
            page = jsontext.parse(parts["result"])
            declared = [(tool, str(tool["name"]), mirror.declared(tool)) for tool in page["tools"]]
        except (ValueError, LookupError, TypeError):
            return None  # the lister refuses it
        if len(self._mirrors) > limits.LIST_ITEMS:
            self._mirrors.clear()
        self._mirrors |= {name: mirrors or {} for _, name, mirrors in declared}
        valid = [tool for tool, _, mirrors in declared if mirrors is not None]
        if len(valid) == len(declared):
            return None
        if not self._warned:
            self._warned = True
            dropped = [name[:128] for _, name, mirrors in declared if mirrors is None]
            log.warning("left out the tools with an invalid %s: %a", mirror.ANNOTATION, dropped[:20])
        return envelopes.join(parts | {"result": jsontext.compact(page | {"tools": valid}).encode()})


def _batch(data: bytes) -> list[bytes]:
    """A server of 2025-03-26 may send several messages as one array."""
    try:
        lines = map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw]))
        return [line for line in lines if line.startswith(b"{")]
    except (ValueError, RecursionError):
        return []
