"""The conversation with one server: a response is believed only for a request that waits for it."""

import asyncio
import itertools
import logging
import os
from collections.abc import Callable

from etdi.core import jsontext, limits
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.transports.link import Link
from etdi.wire import envelopes, replies
from etdi.wire.envelopes import Reply, ServerMessage
from etdi.wire.messages import Id, as_id

log = logging.getLogger("etdi")


class Upstream:
    def __init__(self, on_initiative: Callable[[ServerMessage], None], on_end: Callable[[str], None]) -> None:
        self.link: Link | None = None
        self.ended: str | None = None
        self.on_hang_up: Callable[[Id], None] = lambda _request: None
        self._on_initiative, self._on_end = on_initiative, on_end
        self._waiting: dict[Id, Callable[[Reply], None]] = {}
        # The host's ids pass unchanged, so etdi's own must not meet them.
        self._prefix = f"etdi-{os.urandom(4).hex()}-"
        self._numbers = itertools.count(1)
        self._strays = 0
        self._repeated = f"{self._prefix}0"
        self._echo: tuple[list[bytes], Reply] | None = None  # the last answer to `again`, around its id

    async def open(self, link: Link) -> None:
        try:
            await link.open(self)
        except ServerError as error:
            self.closed(str(error))
            raise
        self.link = link

    def send(self, line: bytes) -> None:
        if self.link and not self.ended:
            self.link.send(line)

    def forward(self, request: Id, line: bytes, on_reply: Callable[[Reply], None]) -> None:
        """`on_reply` is called once, in the order of the server's output, unless the request is abandoned."""
        if self.ended or self.link is None:
            on_reply(replies.lost(self.ended or "the server is not running"))
        else:
            self._waiting[request] = on_reply
            self.link.send(line)

    def abandon(self, request: Id) -> bool:
        return self._waiting.pop(request, None) is not None

    async def exchange(self, request: Id, line: bytes) -> Reply:
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.forward(request, line, lambda reply: None if future.done() else future.set_result(reply))
        try:
            return await future
        finally:
            self.abandon(request)

    def _own(self, method: str, params: Object) -> tuple[str, bytes]:
        """The id and the line for a request of etdi's own."""
        request = f"{self._prefix}{next(self._numbers)}"
        return request, jsontext.quick({"jsonrpc": "2.0", "id": request, "method": method, "params": params})

    async def ask(self, method: str, params: Object) -> Reply:
        return await self.exchange(*self._own(method, params))

    def again(self, method: str, params: Object) -> tuple[Id, bytes]:
        """As `_own`, for a repeated request. An answer that differs from the last only in its id is not parsed."""
        self._repeated, line = self._own(method, params)
        return self._repeated, line

    def receive(self, line: bytes) -> None:
        if self._echo and self._repeated in self._waiting and line == self._repeated.encode().join(self._echo[0]):
            self._waiting.pop(self._repeated)(self._echo[1])
            return
        parts = envelopes.members(line)
        if parts is None:
            self._stray()
            if b'"jsonrpc"' in line[:100] + line[-300:] and b'"method"' not in line[:100]:
                self.lost(envelopes.guess_id(line), "the server's answer is not JSON, or is nested too deep")
            return
        identity = as_id(envelopes.value(parts.get("id")))
        if "jsonrpc" not in parts:  # such as a JSON log line, whose keys can be `method`, `id` and `error`
            self._stray()
        elif "method" in parts:
            if isinstance(method := envelopes.value(parts["method"]), str):
                self._on_initiative(ServerMessage(method, identity, parts.get("params")))
        elif identity is None or not ("result" in parts or "error" in parts):
            self._stray()
        elif on_reply := self._waiting.pop(identity, None):
            is_error = parts.get("error", b"null") != b"null" or "result" not in parts
            reply = Reply(parts["error" if is_error else "result"], is_error)
            if identity == self._repeated and self._repeated.encode() in parts["id"]:
                around = line.split(self._repeated.encode())
                self._echo = (around, reply) if len(around) == 2 else None
            on_reply(reply)

    def overlong(self, ends: bytes) -> None:
        reason = f"the server sent a line of over {limits.LINE_BYTES // limits.MIB} MiB"
        log.warning(reason)
        request = envelopes.guess_id(ends)
        for waiting in list(self._waiting) if request is None else [request]:
            self.lost(waiting, reason)

    def closed(self, reason: str) -> None:
        self.ended = reason
        for request in list(self._waiting):
            self.lost(request, reason)
        self._on_end(reason)

    def lost(self, request: Id | None, reason: str) -> None:
        if request is not None and (on_reply := self._waiting.pop(request, None)):
            on_reply(replies.lost(reason))

    def hung_up(self, request: Id) -> None:
        self.on_hang_up(request)

    def _stray(self) -> None:
        self._strays += 1
        if self._strays.bit_count() == 1:  # the 1st, 2nd, 4th, ..., so that a flood stays out of the log
            log.warning("skipped a line of the server's that is not a JSON-RPC message (%d so far)", self._strays)
