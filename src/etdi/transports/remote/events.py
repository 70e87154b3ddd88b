"""Reading server-sent events, as the HTML standard defines them, with a bound on their size."""

from collections.abc import Iterator

from msgspec import Struct

from etdi.core import limits


class Overlong(Exception):
    """An event is past the size limit."""


class Event(Struct, frozen=True):
    """One event of a stream. `kind` is `message` unless the server named another."""

    kind: bytes
    data: bytes


class Events:
    """Parses one stream. `last_id` and `retry` outlast a connection, as they say how to resume the stream."""

    def __init__(self) -> None:
        self.last_id = b""
        self.retry = 0.0  # in seconds
        self.restart()

    def restart(self) -> None:
        """Prepare for a new connection, and drop any event that the last one left unfinished."""
        self._line, self._data = bytearray(), bytearray()
        self._kind, self._id = b"", self.last_id
        self._after_cr, self._first = False, True

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """Take the next bytes, and yield the events that they complete. Raises `Overlong`."""
        fresh = chunk.removeprefix(b"\n") if self._after_cr else chunk  # a CRLF may be cut between two chunks
        self._after_cr = chunk.endswith(b"\r")
        for piece in fresh.splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._line += text
            if len(self._line) + len(self._data) > limits.LINE_BYTES + len(b"data: "):
                raise Overlong
            if len(text) < len(piece):  # the piece has a line end
                line, self._line = bytes(self._line), bytearray()
                if self._first:
                    line, self._first = line.removeprefix(b"\xef\xbb\xbf"), False
                if line:
                    self._field(line)
                elif event := self._finish():
                    yield event

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value + b"\n"
        elif name == b"event":
            self._kind = value
        elif name == b"id" and value.decode(errors="replace").isprintable():  # it goes back in a header
            self._id = value
        elif name == b"retry" and value.isdigit() and len(value) < 12:
            self.retry = int(value) / 1000

    def _finish(self) -> Event | None:
        """End the event at an empty line. One with no data only carries an id, and is not returned."""
        event = Event(self._kind or b"message", bytes(self._data[:-1]))
        self.last_id, self._kind, self._data = self._id, b"", bytearray()
        return event if event.data.strip() else None
