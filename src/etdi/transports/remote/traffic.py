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
from etdi.wire.classify import ServerReply, classify
from etdi.wire.envelopes import Reply
from etdi.wire.messages import VERSION, Id, as_id, member

log = logging.getLogger("etdi")


class Outgoing:
    """A message on its way to the server, and its answer once that has come.

    The relay has checked the line, or etdi wrote it, so it is known to be valid.
    """

    def __init__(self, line: bytes) -> None:
        message = json.loads(line)
        self.line = line
        self.method: str = message.get("method", "")  # empty for a response
        self.id = as_id(message.get("id")) if self.method else None  # only a request awaits an answer
        self.params = member(message, "params")
        meta = member(self.params, "_meta")
        self.version = str(meta[VERSION]) if VERSION in meta and self.method != "initialize" else None  # if stateless
        self.answer: Reply | None = None
        self.task: asyncio.Task[None] | None = None
        self.on_answer: Callable[[], object] | None = None

    @property
    def unanswered(self) -> bool:
        return self.id is not None and self.answer is None

    @property
    def result(self) -> Object:
        value = envelopes.value(self.answer.body) if self.answer and not self.answer.is_error else None
        return value if isinstance(value, dict) else {}


class Traffic:
    """One link's open requests. Every message from the server passes through here to the receiver."""

    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.open: dict[Id, Outgoing] = {}
        self.flowing = asyncio.Event()  # clear while the host is slow to read
        self.flowing.set()
        self._mirrors: dict[str, mirror.Mirrors] = {}
        self._warned = False

    def mirrored(self, message: Outgoing, version: str) -> dict[str, str]:
        """Return the headers in which the stateless era repeats a request's method, name and marked arguments."""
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
        """Pass on a message or a batch from the server, and mark any request that it answers."""
        found = classify(data)
        if found is None and data.lstrip().startswith(b"["):
            for line in _batch(data):
                self.deliver(line)
            return
        if isinstance(found, ServerReply) and (message := self.open.pop(found.id, None)):
            message.answer = found.reply
            if message.on_answer:
                message.on_answer()
            is_stateless_list = message.version and message.method == "tools/list" and not found.reply.is_error
            if is_stateless_list and (valid := self._learn_mirrors(found.reply.body)):
                data = Reply(valid).to(found.id)
        self.receiver.receive(data)

    def _learn_mirrors(self, result: bytes) -> bytes | None:
        """Note from a list of tools which arguments are repeated in headers.

        A client must drop a tool that marks them wrongly. Returns the list without such tools, or None if it has none.
        """
        if not (self._mirrors or mirror.ANNOTATION.encode() in result):
            return None
        try:
            page = jsontext.parse(result)
            declared = [(tool, str(tool["name"]), mirror.declared(tool)) for tool in page["tools"]]
        except (ValueError, LookupError, TypeError):
            return None  # the relay refuses such a list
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
        return jsontext.compact(page | {"tools": valid}).encode()


def _batch(data: bytes) -> list[bytes]:
    """Split an array of messages, which a server of 2025-03-26 may send."""
    try:
        lines = map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw]))
        return [line for line in lines if line.startswith(b"{")]
    except (ValueError, RecursionError):
        return []
