"""The interface between a connection and a transport to one server."""

from typing import Protocol

from etdi.wire.messages import Id


class Reader(Protocol):
    """Takes the lines of a stream."""

    def receive(self, line: bytes) -> None:
        """Take one message, without its line end."""

    def overlong(self, ends: bytes) -> None:
        """Take the start and the end of a message that was past the size limit."""


class Receiver(Reader, Protocol):
    """Takes all that a link has to report."""

    def lost(self, request: Id, reason: str) -> None:
        """This request will get no answer, though others may. `reason` is in etdi's words."""

    def hung_up(self, request: Id) -> None:
        """The server has closed this request's stream on purpose, and the link polls it for the rest."""

    def closed(self, reason: str) -> None:
        """Nothing more will come. `reason` is in etdi's words."""


class Link(Protocol):
    """Carries lines to one server and back."""

    remote: bool

    async def open(self, receiver: Receiver) -> None:
        """Start the server or connect to it. Raises `ServerError`."""

    def send(self, line: bytes) -> None:
        """Send one message. It never blocks or raises, and never sends a message twice."""

    def throttle(self, paused: bool) -> None:
        """Stop or resume reading, for a host that is slow to read."""

    def interrupt(self) -> None:
        """Pass on a request to stop that etdi has had, such as SIGTERM."""

    async def close(self, seconds: float) -> None:
        """End the conversation. A local server gets `seconds` to finish its work and exit."""
