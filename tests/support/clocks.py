"""This process's clocks, in a test's hands."""

import time

from etdi.core import clock


class Clock:
    def __init__(self, monkeypatch):
        self._wall = self._uptime = self._boots = 0
        wall, uptime, boot, stamp = time.time, clock._uptime, clock._boot(), clock.stamp
        monkeypatch.setattr(time, "time", lambda: wall() + self._wall)
        monkeypatch.setattr(clock, "stamp", lambda seconds=None: stamp(time.time() if seconds is None else seconds))
        monkeypatch.setattr(clock, "_uptime", lambda: uptime() + self._uptime)
        monkeypatch.setattr(clock, "_boot", lambda: boot + "+" * self._boots)

    def wait(self, seconds):
        self._wall += seconds
        self._uptime += seconds

    def jump(self, seconds):
        """The clock is set, and no time passes."""
        self._wall += seconds

    def restart(self, off=0):
        self._boots += 1
        self._wall += off
