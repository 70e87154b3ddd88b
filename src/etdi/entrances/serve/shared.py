"""One process for all users of a server with `shared = true`.

Each user still has a connection, lists and approvals of their own: only the link to the server is shared. A request or
a notification that the server starts cannot be traced to a user, so it reaches nobody. The exceptions are progress, and
news that a list or a subscribed resource has changed.
"""

import asyncio
from collections.abc import Hashable

from etdi.core import limits
from etdi.entrances.serve.aliases import Aliases, replaced
from etdi.transports.link import Link, Receiver
from etdi.wire import envelopes, messages, replies
from etdi.wire.classify import TOO_LONG, BrokenReply, classify
from etdi.wire.envelopes import Reply, ServerMessage
from etdi.wire.messages import CANCELLED, SUBSCRIPTION, Id, Notification, Request, member

SharedServers = dict[Hashable, "SharedServer"]


class SharedServer:
    """Owns the one process, and hands each of its lines to the user whom it concerns."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.users: set[SharedLink] = set()
        self.ended = False
        self.aliases: Aliases[SharedLink | None] = Aliases()  # None: this object's own `initialize`
        self.opened = asyncio.create_task(link.open(self))
        self._greeting: Reply | None = None
        self._greeters: list[tuple[SharedLink, Id]] = []

    def greet(self, user: "SharedLink", hello: Request) -> None:
        """Answer a user's `initialize`.

        Only the first reaches the server, and without its capabilities, so that the server has nothing to ask a host
        for.
        """
        if self._greeting:
            user.deliver(self._greeting.to(hello.id))
            return
        self._greeters.append((user, hello.id))
        if len(self._greeters) == 1:
            self.link.send(replaced(self.aliases.add(None, hello)[1].line, ("params", "capabilities"), {}))

    def _greeted(self, reply: Reply) -> None:
        if not reply.is_error:
            self._greeting = reply
            self.link.send(messages.INITIALIZED_LINE)
        greeters, self._greeters = self._greeters, []
        for user, request in greeters:
            user.deliver(reply.to(request))

    def receive(self, line: bytes) -> None:
        message = classify(line)
        if isinstance(message, BrokenReply):
            self.lost(message.id, message.reason)
        elif message and (routed := self.aliases.route(message)):
            if routed.sender:
                routed.sender.deliver(routed.line)
            elif routed.reply:
                self._greeted(routed.reply)
        elif isinstance(message, ServerMessage):
            self._from_server(message.method, message.id, message.params, line)

    def _from_server(self, method: str, request: Id | None, raw: bytes | None, line: bytes) -> None:
        """Take a request or a notification that belongs to no user's request."""
        params = envelopes.value(raw)
        if request is not None:
            refusal = replies.error(messages.METHOD_NOT_FOUND, "a shared server cannot ask a host")
            self.link.send((Reply(b"{}") if method == "ping" else refusal).to(request))
        elif SUBSCRIPTION not in member(params, "_meta"):
            uri = params.get("uri") if isinstance(params, dict) else None
            for user in list(self.users):
                updated = method == "notifications/resources/updated" and str(uri) in user.subscribed
                if updated or method.endswith("/list_changed"):
                    user.deliver(line)

    def overlong(self, ends: bytes) -> None:
        alias = envelopes.guess_id(ends)
        for waiting in list(self.aliases.open) if alias is None else [alias]:
            self.lost(waiting, TOO_LONG)

    def lost(self, request: Id, reason: str) -> None:
        if request in self.aliases.open:
            self.receive(replies.lost(reason).to(request))

    def hung_up(self, request: Id) -> None:
        """Do nothing: a process has no streams to close."""

    def closed(self, reason: str) -> None:
        self.ended = True
        for user in list(self.users):
            user.receiver.closed(reason)


class SharedLink:
    """One connection's link to the shared server under `key`. If that is not running yet, `link` starts it."""

    remote = False

    def __init__(self, servers: SharedServers, key: Hashable, link: Link) -> None:
        self._servers, self._key, self._link = servers, key, link
        self.subscribed: set[str] = set()

    async def open(self, receiver: Receiver) -> None:
        if self._key not in self._servers or self._servers[self._key].ended:
            self._servers[self._key] = SharedServer(self._link)
        self.receiver, self._server = receiver, self._servers[self._key]
        self._server.users.add(self)
        try:
            await asyncio.shield(self._server.opened)
        except BaseException:
            await self.close(0)
            raise

    def deliver(self, line: bytes) -> None:
        self.receiver.receive(line)

    def send(self, line: bytes) -> None:
        match message := messages.parse(line):
            case Request(method="initialize"):
                self._server.greet(self, message)
            case Request(method="resources/unsubscribe"):  # others may still want it
                self.subscribed.discard(str(message.params.get("uri")))
                self.deliver(Reply(b"{}").to(message.id))
            case Request():
                if message.method == "resources/subscribe" and len(self.subscribed) < limits.OPEN_REQUESTS:
                    self.subscribed.add(str(message.params.get("uri")))
                self._server.link.send(self._server.aliases.add(self, message)[1].line)
            case Notification() if message.method == CANCELLED:
                self._cancel(message.params.get("requestId"))

    def _cancel(self, only: object = None) -> None:
        """Cancel this user's request with the id `only`, or all of them."""
        for alias, (sender, request) in list(self._server.aliases.open.items()):
            if sender is self and only in (None, request.id) and (line := self._server.aliases.cancel(alias)):
                self._server.link.send(line)

    def throttle(self, paused: bool) -> None:
        """Do nothing: one slow host must not stop the server for all."""

    def interrupt(self) -> None:
        """Do nothing: others may still be using the server."""

    async def close(self, seconds: float) -> None:
        """Leave the server, and end it if this was its last user."""
        self._cancel()
        self._server.users.discard(self)
        if not self._server.users:
            if self._servers.get(self._key) is self._server:
                del self._servers[self._key]
            await self._server.link.close(seconds)
