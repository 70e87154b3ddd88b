"""The requests and notifications that a server starts. They reach the host only while the server is not blocked."""

from collections.abc import Callable

from etdi.core import limits
from etdi.wire import replies
from etdi.wire.envelopes import ServerMessage
from etdi.wire.messages import INTERNAL_ERROR, Id, Response, encode

Write = Callable[[bytes], None]


class HeldMessages:
    """Holds a server's messages until its first list shows whether they may pass."""

    def __init__(self, to_host: Write, to_server: Write) -> None:
        self._to_host, self._to_server = to_host, to_server
        self._held: list[ServerMessage] = []
        self._held_bytes = 0
        self._asked: dict[Id, None] = {}  # the server's requests that the host has, oldest first
        self._refused_roots = False

    def hold(self, message: ServerMessage) -> None:
        """Keep a message of a server that has not been listed yet."""
        has_room = len(self._held) < limits.HELD_MESSAGES and self._held_bytes < limits.LINE_BYTES
        if has_room and message.method != "ping":
            self._held.append(message)
            self._held_bytes += len(message.params or b"")
        else:
            self.refuse(message)

    def pass_on(self, message: ServerMessage) -> None:
        if message.id is not None:
            self._asked[message.id] = None
            if len(self._asked) > limits.OPEN_REQUESTS:
                del self._asked[next(iter(self._asked))]
        self._to_host(message.line)

    def refuse(self, message: ServerMessage) -> None:
        """Drop a notification, or answer a request in the host's place."""
        if message.id is not None and message.method == "ping":
            self._to_server(encode({"id": message.id, "result": {}}))
        elif message.id is not None:
            self._refused_roots |= message.method == "roots/list"
            self._to_server(replies.error(INTERNAL_ERROR, "etdi has blocked this server").to(message.id))

    def release(self, *, is_blocked: bool) -> None:
        """Pass on or refuse all that was held."""
        held, self._held, self._held_bytes = self._held, [], 0
        for message in held:
            (self.refuse if is_blocked else self.pass_on)(message)
        if self._refused_roots and not is_blocked:  # servers ask for the roots once, at the start
            self._refused_roots = False
            self._to_server(encode({"method": "notifications/roots/list_changed"}))

    def release_roots(self) -> None:
        """Pass on requests for the roots, which a server may need before it can list. They lose their `params`."""
        asking = [message for message in self._held if message.method == "roots/list"]
        self._held = [message for message in self._held if message.method != "roots/list"]
        for message in asking:
            self.pass_on(ServerMessage(message.method, message.id, None))

    def answer(self, response: Response) -> None:
        """Pass on the host's response, if it answers a request that the server made."""
        if response.id in self._asked:
            del self._asked[response.id]
            self._to_server(response.line)
