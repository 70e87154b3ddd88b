"""A transport to one server."""

from typing import Protocol

from etdi.wire.messages import Id


class Reader(Protocol):
    def receive(self, line: bytes) -> None:
        """One message, without its line end."""

    def overlong(self, ends: bytes) -> None:
        """A message was past the size limit. `ends` is its start and its end."""


class Receiver(Reader, Protocol):
    def lost(self, request: Id, reason: str) -> None:
        """This request will get no answer, though others may. `reason` is in etdi's words."""

    def hung_up(self, request: Id) -> None:
        """The server has closed this request's stream on purpose, and the link polls it for the rest."""

    def closed(self, reason: str) -> None:
        """Nothing more will come. `reason` is in etdi's words."""


class Link(Protocol):
    remote: bool

    async def open(self, receiver: Receiver) -> None:
        """Raises `ServerError`."""

    def send(self, line: bytes) -> None:
        """Never blocks or raises, and never sends a message twice."""

    def throttle(self, paused: bool) -> None:
        """Stop or resume reading, for a host that is slow to read."""

    def interrupt(self) -> None:
        """Pass on a request to stop that etdi has had, such as SIGTERM."""

    async def close(self, seconds: float) -> None:
        """End the conversation. A local server gets `seconds` to finish its work and exit."""
