"""What the chain check needs to know of processes: who started this one, and whether another still runs."""

import os
import select
import socket
import sys
import weakref
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from etdi.core import jsontext
from etdi.core.operations import PARENT_VARIABLE


def descends_from_a_server() -> bool:
    return bool(server_environment())


@cache
def server_environment() -> dict[str, str]:
    """Of the guarded server that started this process, if one did.

    The SDKs' stdio clients hand on little of their environment, so an honest tool can lose etdi's variables.
    """
    import psutil

    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error, OSError):
            if PARENT_VARIABLE in (environment := ancestor.environ()):
                return environment
    return {}


@cache
def machine() -> str:
    """Where this process's id has a meaning. Containers and cloned machines may share a host name."""
    marks = [socket.gethostname()]
    with suppress(OSError):
        marks += Path("/proc/sys/kernel/random/boot_id").read_text(), str(Path("/proc/self/ns/pid").readlink())
    return jsontext.digest(marks)[:16]


def is_alive(pid: int) -> bool:
    """An id that is used again fools this, but only until the frame's lease runs out."""
    with suppress(OSError, AttributeError):  # gone, or not a recent Linux
        if _watched(pid).runs():
            return True
        _watched.cache_clear()  # the id may be another gateway's by now
    import psutil

    try:
        return psutil.Process(pid).status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


class _Watch:
    """Stays open, as opening it costs several times as much as asking it."""

    def __init__(self, pid: int) -> None:
        if sys.platform != "linux":
            raise OSError
        self._descriptor = os.pidfd_open(pid)
        weakref.finalize(self, os.close, self._descriptor)

    def runs(self) -> bool:
        ended = select.poll()
        ended.register(self._descriptor, select.POLLIN)
        return not ended.poll(0)


_watched = lru_cache(maxsize=16)(_Watch)
