"""One process for all users of a server with `shared = true`.

Each user still has a session, lists and approvals of their own: only the link beneath them is shared. What the
server says unasked cannot be traced to a user, so it reaches nobody, except for news of changes.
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
    """The receiver of the one process."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.taps: set[SharedLink] = set()
        self.ended = False
        self.aliases: Aliases[SharedLink | None] = Aliases()  # None: the hub's own `initialize`
        self.opened = asyncio.create_task(link.open(self))
        self._greeting: Reply | None = None
        self._greeters: list[tuple[SharedLink, Id]] = []

    def greet(self, tap: "SharedLink", hello: Request) -> None:
        """The server is greeted once, by a client that it can ask nothing."""
        if self._greeting:
            tap.deliver(self._greeting.to(hello.id))
            return
        self._greeters.append((tap, hello.id))
        if len(self._greeters) == 1:
            self.link.send(replaced(self.aliases.add(None, hello)[1].line, ("params", "capabilities"), {}))

    def _greeted(self, reply: Reply) -> None:
        if not reply.is_error:
            self._greeting = reply
            self.link.send(messages.INITIALIZED_LINE)
        greeters, self._greeters = self._greeters, []
        for tap, request in greeters:
            tap.deliver(reply.to(request))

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
            self._unasked(message.method, message.id, message.params, line)

    def _unasked(self, method: str, request: Id | None, raw: bytes | None, line: bytes) -> None:
        params = envelopes.value(raw)
        if request is not None:
            refusal = replies.error(messages.METHOD_NOT_FOUND, "a shared server cannot ask a host")
            self.link.send((Reply(b"{}") if method == "ping" else refusal).to(request))
        elif SUBSCRIPTION not in member(params, "_meta"):
            uri = params.get("uri") if isinstance(params, dict) else None
            for tap in list(self.taps):
                updated = method == "notifications/resources/updated" and str(uri) in tap.subscribed
                if updated or method.endswith("/list_changed"):
                    tap.deliver(line)

    def overlong(self, ends: bytes) -> None:
        alias = envelopes.guess_id(ends)
        for waiting in list(self.aliases.open) if alias is None else [alias]:
            self.lost(waiting, TOO_LONG)

    def lost(self, request: Id, reason: str) -> None:
        if request in self.aliases.open:
            self.receive(replies.lost(reason).to(request))

    def hung_up(self, request: Id) -> None:
        """A process has no streams to close."""

    def closed(self, reason: str) -> None:
        self.ended = True
        for tap in list(self.taps):
            tap.receiver.closed(reason)


class SharedLink:
    """One session's link to the hub under `key`. If there is none, `link` starts its process."""

    remote = False

    def __init__(self, hubs: SharedServers, key: Hashable, link: Link) -> None:
        self._hubs, self._key, self._link = hubs, key, link
        self.subscribed: set[str] = set()

    async def open(self, receiver: Receiver) -> None:
        if self._key not in self._hubs or self._hubs[self._key].ended:
            self._hubs[self._key] = SharedServer(self._link)
        self.receiver, self._hub = receiver, self._hubs[self._key]
        self._hub.taps.add(self)
        try:
            await asyncio.shield(self._hub.opened)
        except BaseException:
            await self.close(0)
            raise

    def deliver(self, line: bytes) -> None:
        self.receiver.receive(line)

    def send(self, line: bytes) -> None:
        match message := messages.parse(line):
            case Request(method="initialize"):
                self._hub.greet(self, message)
            case Request(method="resources/unsubscribe"):  # others may still want it
                self.subscribed.discard(str(message.params.get("uri")))
                self.deliver(Reply(b"{}").to(message.id))
            case Request():
                if message.method == "resources/subscribe" and len(self.subscribed) < limits.OPEN_REQUESTS:
                    self.subscribed.add(str(message.params.get("uri")))
                self._hub.link.send(self._hub.aliases.add(self, message)[1].line)
            case Notification() if message.method == CANCELLED:
                self._cancel(message.params.get("requestId"))

    def _cancel(self, only: object = None) -> None:
        for alias, (sender, request) in list(self._hub.aliases.open.items()):
            if sender is self and only in (None, request.id) and (line := self._hub.aliases.cancel(alias)):
                self._hub.link.send(line)

    def throttle(self, paused: bool) -> None:
        """One slow host must not stop the server for all."""

    def interrupt(self) -> None:
        """Others may still be using the server."""

    async def close(self, seconds: float) -> None:
        self._cancel()
        self._hub.taps.discard(self)
        if not self._hub.taps:
            if self._hubs.get(self._key) is self._hub:
                del self._hubs[self._key]
            await self._hub.link.close(seconds)
