"""One user's connection to one server. It sorts what its session says into the streams of that user's requests."""

import itertools
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from etdi.core import limits
from etdi.core.operations import Caller, Sender
from etdi.entrances.connection import Connection, FindRoute
from etdi.entrances.serve import roots
from etdi.entrances.serve.aliases import Aliases
from etdi.entrances.serve.refusal import Refusal
from etdi.entrances.serve.streams import Stream
from etdi.gate import Gate
from etdi.wire import envelopes, messages, replies
from etdi.wire.classify import ServerReply, classify
from etdi.wire.envelopes import ServerMessage
from etdi.wire.messages import CANCELLED, LISTEN, Id, Notification, Request, Response, as_id

_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
_UNCLAIMED_STREAMS = 256
_ANSWERED_STREAMS = 8


class Channel(ABC):
    def __init__(self, gate: Gate, find_route: FindRoute, owner: Caller, *, hides_roots: bool) -> None:
        self.connection = Connection(gate, find_route, self._sort, owner)
        self._hides_roots = hides_roots
        self.visitors = 0  # HTTP requests that are open
        self.last_used = time.monotonic()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.visitors += 1
        try:
            yield
        finally:
            self.visitors -= 1
            self.last_used = time.monotonic()

    @property
    def is_working(self) -> bool:
        """Whether a request is running that no open HTTP request stands for."""
        return False

    def close(self) -> None:
        self.connection.ended.set()

    def _sort(self, line: bytes) -> None:
        message = classify(line)
        if isinstance(message, ServerMessage) and self._hides_roots and message.method.casefold() == roots.LIST:
            self._refuse(message, "this host's roots are not on the server's machine")
        elif isinstance(message, ServerMessage | ServerReply):
            self._to_user(line, message)

    def _refuse(self, message: ServerMessage, reason: str) -> None:
        if message.id is not None:
            self.connection.receive(replies.error(messages.METHOD_NOT_FOUND, reason).to(message.id))

    def _passable(self, request: Request) -> Request:
        return roots.without_roots(request) if self._hides_roots else request

    @abstractmethod
    def _to_user(self, line: bytes, message: ServerMessage | ServerReply) -> None: ...

    @abstractmethod
    def request(self, request: Request, sender: Sender) -> Stream:
        """The stream, which has a reader, of the answer."""

    @abstractmethod
    def left(self, stream: Stream) -> None:
        """The stream's reader has gone, whether or not it read to the end."""

    @abstractmethod
    def stop_listening(self) -> None:
        """End the streams that would never end by themselves."""


class Stateless(Channel):
    """For 2026-07-28. All hosts of one user share it, as the protocol has no sessions."""

    def __init__(self, gate: Gate, find_route: FindRoute, owner: Caller, *, hides_roots: bool) -> None:
        super().__init__(gate, find_route, owner, hides_roots=hides_roots)
        self.has_served = False  # whether any request has had a result
        self._aliases: Aliases[Stream] = Aliases()
        self._alias_of: dict[Stream, int] = {}

    def request(self, request: Request, sender: Sender) -> Stream:
        stream = Stream()
        stream.attach()
        self._alias_of[stream], aliased = self._aliases.add(stream, self._passable(request))
        self.connection.receive_parsed(aliased, sender)
        return stream

    def left(self, stream: Stream) -> None:
        """In this era, closing the stream is how a host cancels."""
        if line := self._aliases.cancel(self._alias_of.pop(stream, 0)):
            self.connection.receive(line)

    def stop_listening(self) -> None:
        for stream, request in list(self._aliases.open.values()):
            if request.method == LISTEN:
                self.left(stream)
                reply = replies.result(request, {"_meta": {messages.SUBSCRIPTION: request.id}})
                stream.put(reply.to(request.id), reply)

    def _to_user(self, line: bytes, message: ServerMessage | ServerReply) -> None:
        if routed := self._aliases.route(message):
            self.has_served |= not (routed.reply and routed.reply.is_error)
            routed.sender.put(routed.line, routed.reply)
        elif isinstance(message, ServerMessage) and message.id is not None:
            self._refuse(message, "a server cannot send requests in this protocol version")
        elif isinstance(message, ServerMessage) and message.method == "notifications/message":
            # A log message names no request. It goes to the newest that asked for any.
            asking = (stream for stream, request in reversed(self._aliases.open.values()) if _LOG_LEVEL in request.meta)
            if stream := next(asking, None):
                stream.put(line)


class Stateful(Channel):
    """A session of the older era: one `initialize`, and streams that outlive their connections."""

    def __init__(self, gate: Gate, find_route: FindRoute, owner: Caller, *, hides_roots: bool) -> None:
        super().__init__(gate, find_route, owner, hides_roots=hides_roots)
        self.primes = False  # hosts before 2025-11-25 fail on an event with no data
        self._names = map(str, itertools.count())
        self._general = Stream(next(self._names))
        self._streams = {self._general.name: self._general}  # those that can be resumed
        # An answer may have been written to a connection that was dead already.
        self._answered: deque[Stream] = deque(maxlen=_ANSWERED_STREAMS)
        self._open: dict[Id, tuple[Stream, Request]] = {}
        self.connection.on_hang_up = self._hang_up

    @property
    def is_working(self) -> bool:
        return bool(self._open)

    def request(self, request: Request, sender: Sender) -> Stream:
        if request.id in self._open:
            raise Refusal(400, "the id is in use by a request that is still open")
        stream = Stream(next(self._names))
        stream.attach()
        self._streams[stream.name] = stream
        self._open[request.id] = stream, request
        self.connection.receive_parsed(self._passable(request), sender)
        return stream

    def tell(self, message: Notification | Response, sender: Sender) -> None:
        if not (self._hides_roots and isinstance(message, Notification) and message.method == roots.CHANGED):
            self.connection.receive_parsed(message, sender)
        if isinstance(message, Notification) and message.method == CANCELLED:
            cancelled = as_id(message.params.get("requestId"))
            if cancelled in self._open:
                self._open.pop(cancelled)[0].end()
                self._forget_unclaimed()

    def listen(self, last_event: str | None) -> Stream:
        """For a GET. The newer connection wins, as the older may be dead without anyone knowing."""
        name, _, number = (last_event or "").partition("-")
        if last_event is None:
            self._general.attach()
            return self._general
        stream = self._streams.get(name) or next((old for old in self._answered if old.name == name), None)
        if stream is None or not (number.isascii() and number.isdigit() and len(number) < 20):
            raise Refusal(400, "the stream of that Last-Event-ID has ended, or never was")
        stream.attach(int(number))
        return stream

    def left(self, stream: Stream) -> None:
        """In this era a request runs on, and its answer waits to be fetched."""
        if stream.ended and not stream.unread and stream.name in self._streams:
            self._answered.append(self._streams.pop(stream.name))

    def stop_listening(self) -> None:
        self._general.end()

    def _to_user(self, line: bytes, message: ServerMessage | ServerReply) -> None:
        if isinstance(message, ServerMessage):
            self._stream_for(message).put(line)
        elif message.id in self._open:
            stream, _ = self._open.pop(message.id)
            stream.put(line, message.reply)
            if not stream.reader:
                self._forget_unclaimed()

    def _hang_up(self, request: Id) -> None:
        """A server that will not hold a connection through a long call is passed on as it is: the host polls."""
        if self.primes and request in self._open:
            self._open[request][0].hang_up()

    def _stream_for(self, message: ServerMessage) -> Stream:
        """Only progress names its request. The rest goes where the host is most likely to be reading."""
        method = message.method
        if method == "notifications/progress":
            token = envelopes.value((envelopes.members(message.params or b"") or {}).get("progressToken"))
            for stream, request in self._open.values():
                if token is not None and request.meta.get("progressToken") == token:
                    return stream
        general = method.endswith(("/list_changed", "/updated"))
        running = [stream for stream, request in reversed(self._open.values()) if request.method != "initialize"]
        choices = [self._general, *running] if general else [*running, self._general]
        return next((stream for stream in choices if stream.reader), choices[0])

    def _forget_unclaimed(self) -> None:
        unclaimed = [stream for stream in self._streams.values() if stream.ended and not stream.reader]
        size = sum(stream.size for stream in unclaimed)
        while len(unclaimed) > _UNCLAIMED_STREAMS or (len(unclaimed) > 1 and size > limits.LINE_BYTES):
            size -= self._streams.pop(unclaimed.pop(0).name).size
