"""How one session reaches its server."""

import asyncio
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from etdi.core import jsontext
from etdi.entrances import routes
from etdi.entrances.serve.shared import SharedLink, SharedServers
from etdi.store.home import Home
from etdi.transports.target import Route, Stderr, Target

# Pinning reads a server's files or asks its registry, which must hold up neither the loop nor the gates' threads.
_threads = ThreadPoolExecutor(16, "etdi-plans")


class Planner:
    """Sessions with an equal `share`, and equal code, reach one process."""

    def __init__(
        self, home: Home, name: str, target: Target, stderr: Stderr, hubs: SharedServers, share: Hashable
    ) -> None:
        self._home, self._name, self._target, self._stderr = home, name, target, stderr
        self._hubs, self._share = hubs, share

    async def __call__(self) -> Route:
        return await asyncio.get_running_loop().run_in_executor(_threads, self._make)

    def _make(self) -> Route:
        plan = routes.plan(self._home, self._name, self._target, self._stderr)
        if self._share is None:
            return plan
        return replace(plan, link=SharedLink(self._hubs, (self._share, jsontext.digest(plan.source)), plan.link))
