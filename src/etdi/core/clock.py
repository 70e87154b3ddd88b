"""How etdi writes a time, and how it tells how much has passed when the clock may have been set."""

import hashlib
import socket
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import Path

import msgspec


def stamp(seconds: float | None = None) -> str:
    """RFC 3339 in UTC, of a fixed width so that stamps sort as text. The default is now."""
    whole, millis = divmod(round((time.time() if seconds is None else seconds) * 1e6) // 1000, 1000)
    return f"{_second(whole)}.{millis:03}Z"


@lru_cache(maxsize=2)
def _second(whole: int) -> str:
    """Each call stamps two records, and formatting a date is a good part of their cost."""
    return datetime.fromtimestamp(whole, UTC).isoformat()[:19]


class Moment(msgspec.Struct, frozen=True, array_like=True):
    """All processes share an uptime that nobody can set. Only across restarts and machines must the clock do."""

    wall: float
    boot: str
    uptime: float

    @classmethod
    def now(cls) -> "Moment":
        return cls(time.time(), _boot(), _uptime())

    @staticmethod
    def of(text: str) -> "Moment":
        return _decoder.decode(text)

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    def follows(self, then: "Moment") -> bool:
        """Whether the uptime has run from `then` to this moment."""
        return self.boot == then.boot and self.uptime >= then.uptime

    def since(self, then: "Moment") -> float:
        return self.uptime - then.uptime if self.follows(then) else self.wall - then.wall

    def steady(self, then: "Moment") -> "Moment":
        """This moment as the clock would show it, had it not been set since `then`."""
        return Moment(then.wall + self.since(then), self.boot, self.uptime)


_decoder = msgspec.json.Decoder(Moment)


def _uptime() -> float:
    """It goes on while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC) if sys.platform == "darwin" else time.monotonic()


@cache
def _boot() -> str:
    """Without a boot id a restart may go unseen. Then `since` is too short, and never too long."""
    marks = []
    for name in ("/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"):
        with suppress(OSError):
            marks.append(Path(name).read_text())
    return hashlib.sha256(repr(marks or socket.gethostname()).encode()).hexdigest()[:12]
