"""The messages that wait for one HTTP response."""

import asyncio
import itertools
from collections import deque

from etdi.core import limits
from etdi.wire.envelopes import Reply

_KEPT_BYTES = limits.MIB  # for a host that has lost its connection, and may resume


class Stream:
    """A queue of messages, numbered from 1, with one reader at a time.

    A stream with a `name` can be resumed, so it keeps its latest messages after they have been read.
    """

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.reader: asyncio.Event | None = None  # set when there is news
        self.reply: Reply | None = None
        self.ended = False
        self.hung_up = False  # the reader should close its connection, and the host will come back for the rest
        self.size = 0  # of the lines that are kept
        self.taken = 0  # the number of the last message that was read
        self._lines: deque[bytes] = deque()
        self._newest = 0

    @property
    def unread(self) -> int:
        return min(self._newest - self.taken, len(self._lines))

    @property
    def is_quiet(self) -> bool:
        return not (self.unread or self.ended or self.hung_up)

    def put(self, line: bytes, reply: Reply | None = None) -> None:
        """Add a line. If it is the `reply`, the stream ends with it."""
        if self.size > limits.LINE_BYTES + _KEPT_BYTES:  # the host has stopped reading
            self.detach()
        self._lines.append(line)
        self._newest += 1
        self.size += len(line)
        if reply:
            self.reply, self.ended = reply, True
        if self.reader:
            self.reader.set()
        else:
            self._trim(keep=1)

    def end(self) -> None:
        self.ended = True
        if self.reader:
            self.reader.set()

    def hang_up(self) -> None:
        """Make the reader close its HTTP response, though the stream goes on."""
        if self.reader:
            self.hung_up = True
            self.reader.set()

    def attach(self, after: int | None = None) -> None:
        """Take the place of any other reader. With `after`, read on from the message after that number."""
        self.detach()
        self.taken = min(self.taken if after is None else after, self._newest)
        self.reader, self.hung_up = asyncio.Event(), False

    def detach(self) -> None:
        if self.reader:
            self.reader.set()
        self.reader = None

    def take(self) -> list[tuple[int, bytes]]:
        """Return the unread lines with their numbers, and mark them as read."""
        unread = list(zip(itertools.count(self._newest, -1), itertools.islice(reversed(self._lines), self.unread)))
        self.taken = self._newest
        self._trim(keep=0)
        return unread[::-1]

    def _trim(self, keep: int) -> None:
        """Drop the oldest lines that are not kept for resuming, but leave at least `keep`."""
        while len(self._lines) > keep and self.size > (_KEPT_BYTES if self.name else 0):
            self.size -= len(self._lines.popleft())
