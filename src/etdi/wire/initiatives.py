"""The server's own requests and notifications. They reach the host only while the server is not blocked."""

from collections.abc import Callable

from etdi.core import limits
from etdi.wire import replies
from etdi.wire.envelopes import ServerMessage
from etdi.wire.messages import INTERNAL_ERROR, Id, Response, encode

Send = Callable[[bytes], None]


class Initiatives:
    def __init__(self, to_host: Send, to_server: Send) -> None:
        self._to_host, self._to_server = to_host, to_server
        self._held: list[ServerMessage] = []
        self._held_bytes = 0
        self._asked: dict[Id, None] = {}
        self._refused_roots = False

    def offer(self, message: ServerMessage, is_open: bool | None) -> None:
        """`is_open` is None until the server's standing is known."""
        if is_open:
            if message.id is not None:
                self._asked[message.id] = None
                if len(self._asked) > limits.OPEN_REQUESTS:
                    del self._asked[next(iter(self._asked))]
            self._to_host(message.line)
        elif message.id is not None and message.method == "ping":
            self._to_server(encode({"id": message.id, "result": {}}))
        elif is_open is None and len(self._held) < limits.HELD_MESSAGES and self._held_bytes < limits.LINE_BYTES:
            self._held.append(message)
            self._held_bytes += len(message.params or b"")
        elif message.id is not None:
            self._refused_roots |= message.method == "roots/list"
            self._to_server(replies.error(INTERNAL_ERROR, "etdi has blocked this server").to(message.id))

    def settle(self, is_open: bool) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        for message in held:
            self.offer(message, is_open)
        if is_open and self._refused_roots:  # servers ask once, at the start
            self._refused_roots = False
            self._to_server(encode({"method": "notifications/roots/list_changed"}))

    def pass_roots(self) -> None:
        """A server may need the roots before it can list. Without its `params` the request holds none of its text."""
        held, self._held = self._held, []
        for message in held:
            if message.method == "roots/list":
                self.offer(ServerMessage(message.method, message.id, None), is_open=True)
            else:
                self._held.append(message)

    def answer(self, response: Response) -> None:
        if response.id in self._asked:
            del self._asked[response.id]
            self._to_server(response.line)
