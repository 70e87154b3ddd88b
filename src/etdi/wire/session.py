"""One host's connection to one server. Any transport can carry it; this routes its messages."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from etdi.core import limits
from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind
from etdi.core.errors import explain
from etdi.core.operations import Caller
from etdi.gate import Gate
from etdi.transports.target import Planning
from etdi.wire import attribution, envelopes, messages, replies, unreviewed
from etdi.wire.connection import INITIALIZED, ServerConnection
from etdi.wire.envelopes import Reply, ServerMessage
from etdi.wire.host import HostSide
from etdi.wire.initiatives import Initiatives
from etdi.wire.lister import CAPABILITY
from etdi.wire.messages import BadMessage, Notification, Request, Response
from etdi.wire.relay import Relay
from etdi.wire.subscriptions import Subscriptions
from etdi.wire.upstream import Upstream
from etdi.wire.watch import Watch

log = logging.getLogger("etdi")

_POLL_SECONDS = 0.2
_ANNOUNCEMENTS = {f"notifications/{listed}/list_changed": kind for kind, listed in CAPABILITY.items()}


class Connection:
    """Give it the host's messages with `receive`. It answers through `send`, which must not block."""

    def __init__(self, gate: Gate, plan: Planning, send: Callable[[bytes], None], caller: Caller) -> None:
        self.ended = asyncio.Event()  # the server is gone
        self.upstream = Upstream(self._from_server, self._server_ended)
        self._host = HostSide(send)
        self._relay = Relay(gate, self._host, self.upstream)
        self._gate, self._caller = gate, caller
        self._connection = ServerConnection(
            gate, self.upstream, plan, lambda: self._relay.calls.running > 0, caller.user
        )
        self._initiatives = Initiatives(send, self.upstream.send)
        self._subscriptions = Subscriptions(self._host)
        self._told: dict[str, Comparison] = {}  # by view: what the host's lists were last based on
        self._announced = False

    async def start(self) -> None:
        await self._connection.launch()
        self._connection.spawn(self._poll())

    async def settle(self, seconds: float) -> None:
        """Give the requests that the host has sent time to reach the server, unless they wait for approval."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._host.tasks or any(watch.lister.confirming for watch in self._connection.watches.values()):
                    for task in filter(None, self._relay.calls.asking):
                        task.cancel()
                    await asyncio.sleep(0.01)

    async def close(self) -> None:
        """End the server. Every request that is still open gets an error."""
        self._connection.stop()
        for task in self._host.tasks:
            task.cancel()
        try:
            if self.upstream.link:
                await self.upstream.link.close()
        finally:
            reason = self.upstream.ended or "the connection was closed"
            self.upstream.closed(reason)
            for entry in list(self._host.open.values()):
                self._host.reply(entry.request, replies.lost(reason))

    def _server_ended(self, _reason: str) -> None:
        self._relay.outcomes.abandon()
        self.ended.set()

    # From the host

    def receive(self, line: bytes, caller: Caller | None = None) -> None:
        """`caller` is the session's user as their latest token describes them."""
        try:
            match message := messages.parse(line):
                case Request():
                    self._request(message, caller or self._caller)
                case Notification():
                    self._notice(message)
                case Response() if not self._host.answered(message):
                    self._initiatives.answer(message)
        except BadMessage as refusal:
            self._refuse(refusal, line)

    def overlong(self, ends: bytes) -> None:
        reason = f"it is longer than {limits.LINE_BYTES // limits.MIB} MiB"
        self._refuse(BadMessage(messages.INVALID_REQUEST, reason), ends)

    def _refuse(self, refusal: BadMessage, line: bytes) -> None:
        request = refusal.request
        parts = envelopes.members(line)  # NaN is not JSON, but Python hosts write it and wait for an answer
        if parts and "method" not in parts:  # a malformed answer to etdi's prompt is a no
            self._host.answered(Response(envelopes.guess_id(line), {}, line))
        elif request is None and (parts or refusal.code != messages.PARSE_ERROR) and b'"method"' in line:
            request = envelopes.guess_id(line)
        if request in self._host.open:  # or the host would take this for the answer to that request
            request = None
        self._host.send(messages.encode({"id": request, "error": {"code": refusal.code, "message": str(refusal)}}))

    def _request(self, request: Request, caller: Caller) -> None:
        self._host.register(request, caller)
        watch = self._connection.latest
        if watch:
            watch.lister.expire(0)  # a call whose list is on its way joins the queue first
        # Only while no other request waits, so that calls keep their order.
        if (
            request.method == "tools/call"
            and not self._host.tasks
            and watch
            and self._connection.watch(request) is watch
        ):
            self._relay.calls.hurry(request, watch, lambda: self._host.start(request, self._serve))
        else:
            self._host.start(request, self._serve)

    def _notice(self, notice: Notification) -> None:
        if notice.method == "notifications/cancelled":
            request = messages.as_id(notice.params.get("requestId"))
            if request in self._host.open and self._host.open[request].request.method != "initialize":
                if self.upstream.abandon(request):
                    self.upstream.send(notice.line)
                self._host.cancel(request)
        elif notice.method != INITIALIZED:  # etdi has sent its own
            self._connection.spawn(self._pass_notice(notice))

    async def _pass_notice(self, notice: Notification) -> None:
        async with self._connection.handshake:
            if self._connection.is_open():
                self.upstream.send(notice.line)

    async def _serve(self, request: Request) -> Reply | None:
        connection = self._connection
        if connection.held_back:
            await connection.launch_late()
        if request.method == "initialize":
            async with connection.handshake:
                await self._greet(request)
            return None
        if connection.handshake.locked():
            async with connection.handshake:
                pass
        if request.method == "server/discover":
            await self._greet(request)
            return None
        if request.method == "ping" and not request.stateless and not connection.is_open():
            return replies.result(request, {})

        watch = connection.latest = connection.watch(request)
        if watch.lister.view.key not in self._told:
            self._told[watch.lister.view.key] = watch.standing()
        if request.method == "subscriptions/listen":
            self._subscriptions.add(request, acknowledge=(await self._relay.standing(watch)).waiting)
            self._release()
            return None
        return await self._relay.serve(request, watch)

    async def _greet(self, request: Request) -> None:
        self._host.reply(request, await self._connection.greet(request))
        if watch := self._connection.latest:
            self._told.setdefault(watch.lister.view.key, watch.standing())
        self._release()

    # From the server, and from the store

    def _from_server(self, message: ServerMessage) -> None:
        if kind := _ANNOUNCEMENTS.get(message.method):
            self._announced = True
            for watch in self._connection.watches.values():
                watch.lister.announce(kind)
        self._relay.outcomes.noticed(message)
        if not self._subscriptions.is_second_acknowledgement(message):
            self._initiatives.offer(self._attributed(message), self._release())

    def _attributed(self, message: ServerMessage) -> ServerMessage:
        if message.params and message.method.startswith("notifications/tasks"):
            message = ServerMessage(message.method, message.id, unreviewed.without_decision(message.params))
        asks = message.method == "elicitation/create"
        if not (
            message.params
            and (asks or message.method == "notifications/tasks")
            and self._gate.checks.may_ask(self._gate.standings.config)
        ):
            return message
        mark = attribution.attributed if asks else attribution.with_attributed_questions
        return ServerMessage(message.method, message.id, mark(message.params, self._gate.name))

    def _release(self) -> bool | None:
        """Pass on what was held back in either direction, if the server is now open. Returns whether it is."""
        is_open, watch = self._connection.is_open(), self._connection.latest
        if is_open is not None:
            self._initiatives.settle(is_open)
        elif watch:
            self._initiatives.pass_roots()
        if is_open and watch:
            self._resubscribe(watch)
        return is_open

    def _resubscribe(self, watch: Watch) -> None:
        for listen in self._subscriptions.live():
            if not listen.forwarded:
                listen.forwarded = True
                if listen.acknowledged:  # etdi keeps it open, whatever the server makes of it
                    self.upstream.forward(listen.request.id, listen.request.line, lambda _reply: None)
                else:
                    self._relay.forwarder.forward(listen.request, watch)
        if self._relay.log_level:
            self._connection.spawn(self.upstream.ask("logging/setLevel", self._relay.log_level.params))
            self._relay.log_level = None

    async def _poll(self) -> None:
        """Notice acceptances. A flood of announcements costs one list a round."""
        connection = self._connection
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if connection.held_back:
                    await connection.launch_late()
                if connection.latest and self._announced:
                    self._announced = False
                    await connection.look(connection.latest)
                for watch in list(connection.watches.values()):
                    watch.lister.expire()
                self._tell_changes()
                self._release()
            except Exception as error:
                log.error("%s", explain(error))

    def _tell_changes(self) -> None:
        changed: set[str] = set()
        watches = self._connection.watches
        age = _POLL_SECONDS / 2  # so that hundreds of sessions in one process share a read of the store
        self._told, told = {key: watches[key].standing(age) for key in self._told.keys() & watches}, self._told
        for key, now in self._told.items():
            if _what_the_host_has(now) != _what_the_host_has(told[key]):
                offered = messages.member(watches[key].lister.greeting, "capabilities")
                changed |= {CAPABILITY[Kind.TOOL], *(offered.keys() & CAPABILITY.values())}
        for listed in sorted(changed, reverse=True):
            self._subscriptions.announce(listed, to_session=self._connection.hello is not None)


def _what_the_host_has(standing: Comparison) -> object:
    return standing.accepted.digest, standing.excluded, standing.revoked, standing.block is None
