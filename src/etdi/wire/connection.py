"""The server's side of a session: starting it, the handshake, and a watch for each view."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from etdi.core import jsontext, limits
from etdi.core.definitions.snapshot import PLAIN_VIEW, Kind, View
from etdi.core.errors import EtdiError, explain
from etdi.core.verdict import Denial
from etdi.gate import Gate
from etdi.transports.target import Planning, Route
from etdi.wire import greeting, messages, replies
from etdi.wire.envelopes import Reply
from etdi.wire.lister import Lister
from etdi.wire.messages import Request
from etdi.wire.upstream import Upstream
from etdi.wire.watch import Unstarted, Watch

log = logging.getLogger("etdi")

INITIALIZED = "notifications/initialized"
_IDENTITY = (messages.VERSION, messages.CAPABILITIES, messages.CLIENT_INFO)


class ServerConnection:
    """`busy` says whether a call is running. `user` is the signed-in user, where there is one."""

    def __init__(self, gate: Gate, upstream: Upstream, plan: Planning, busy: Callable[[], bool], user: str) -> None:
        self._gate, self._upstream, self._plan, self._busy, self._user = gate, upstream, plan, busy, user
        self.watches: dict[str, Watch] = {}
        self.latest: Watch | None = None  # the view that judges what the server sends unasked
        self.hello: Request | None = None  # the host's `initialize`
        self.handshake = asyncio.Lock()
        self._failure: str | None = None
        self._tried: object = None
        self._background: set[asyncio.Task[Any]] = set()

    @property
    def held_back(self) -> bool:
        return self._upstream.link is None and not self._upstream.ended

    def spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def stop(self) -> None:
        for task in self._background:
            task.cancel()

    async def launch(self) -> None:
        """Start the server, unless it is not the one that was accepted. Nothing is said to it."""
        try:
            self._tried = self._circumstances()
            plan = self._plan()
            plan = plan if isinstance(plan, Route) else await plan
            self._gate.standings.identify(plan.source, plan.served_by, plan.is_also)
            self._gate.standings.folders = plan.folders
            self._failure = None
            if self._gate.standings.may_start():
                await self._upstream.open(plan.link)
        except asyncio.CancelledError:
            self._tried = None
            raise
        except Exception as error:
            self._failure = explain(error)
            if self.held_back:
                log.error("%s", self._failure)

    async def launch_late(self) -> None:
        """Start a server that was held back, if the user has since accepted it or mended the fault."""
        async with self.handshake:
            with suppress(EtdiError):
                changed = self.held_back and self._tried != self._circumstances()
                if changed and (self._failure or self._gate.standings.may_start()):
                    await self.launch()
                    await self._resume()

    def _circumstances(self) -> object:
        return self._gate.home.database.revision(), self._gate.home.config()

    async def _resume(self) -> None:
        earlier, self.watches = self.watches, {}
        for old in earlier.values():
            watch = self._new_watch(old.lister.view, old.lister.meta)
            self.latest = watch if old is self.latest else self.latest
        if self.hello and self._upstream.link:
            reply = await self._upstream.ask("initialize", self.hello.params)
            self.watch(self.hello).lister.greet(reply)
            self._upstream.send(messages.encode({"method": INITIALIZED}))
        if self.latest:
            await self.look(self.latest)

    def watch(self, request: Request) -> Watch:
        view = self._view(request)
        if view.key in self.watches:
            return self.watches[view.key]
        if len(self.watches) >= limits.VIEWS:
            del self.watches[next(iter(self.watches))]
        meta = {key: request.meta[key] for key in _IDENTITY if key in request.meta}
        return self._new_watch(view, meta if request.stateless and request.method != "initialize" else {})

    def _view(self, request: Request) -> View:
        if request.stateless or request.method == "initialize":
            view = request.view
        else:
            view = self.hello.view if self.hello else View()
        view = replace(view, user=self._user) if self._user else view
        if self.latest and self.latest.lister.view == view:
            return self.latest.lister.view  # its key is worked out already
        return view

    def _new_watch(self, view: View, meta: jsontext.Object) -> Watch:
        def costly() -> bool:
            return self._busy() or bool(self._upstream.link and self._upstream.link.remote)

        lister = Lister(self._upstream, view, meta, self._busy)
        watch = self.watches[view.key] = (Unstarted if self.held_back else Watch)(self._gate, lister, costly)
        watch.failure = self._failure
        return watch

    async def look(self, watch: Watch, kinds: tuple[Kind, ...] = ()) -> None:
        """List for nobody in particular: the next request that needs the list reports a failure."""
        try:
            await watch.look(kinds)
        except Exception as error:
            if not self._upstream.ended:
                log.error("%s", explain(error))

    async def greet(self, request: Request) -> Reply:
        """Serve `initialize` or `server/discover`."""
        if not self.held_back:
            reply = await self._upstream.exchange(request.id, request.line)
        elif request.method == "initialize" or not self._known_as_legacy():
            reply = Reply(jsontext.compact(greeting.assumed(request)).encode())
        else:
            reply = replies.error(messages.METHOD_NOT_FOUND, "Method not found")
        if reply.is_error:
            # Nothing was listed, so under a wider scope the server may be blocked for all that etdi knows.
            clean = not self._gate.standings.of(request.view, None).block and self._gate.settings.scope == "tool"
            return reply if clean else replies.reworded(reply, f"the server refused {request.method}")

        watch = self.watch(request)
        watch.lister.greet(reply)
        if request.method == "initialize":
            # The lists decide what the host may be told, and a server lists only after this notification.
            self.hello = request
            self._upstream.send(messages.encode({"method": INITIALIZED}))
        await asyncio.wait([self.spawn(self.look(watch, tuple(Kind)))], timeout=limits.GREETING_SECONDS)
        self.latest = watch
        notice = self._gate.settings.host != "dsh"
        standing = watch.standing()
        if standing.current is None and not standing.block and self._gate.settings.scope != "tool":
            standing = replace(standing, block=Denial.failure(""))  # it may be blocked, for all that etdi knows yet
            notice = False
        return greeting.for_host(request, reply, self._gate.name, standing, notice)

    def _known_as_legacy(self) -> bool:
        """Whether hosts have reached this server, and only ever in the older era."""
        with suppress(EtdiError):
            views = [seen.view for seen in self._gate.home.servers.get(self._gate.name).sightings.values()]
            return not any(view.stateless for view in views) and any(view != PLAIN_VIEW for view in views)
        return False

    def is_open(self) -> bool | None:
        """Whether the server's text may pass. None until that is known."""
        if self.latest is None:
            return None
        standing = self.latest.recent()
        return False if standing.block else None if standing.current is None else True
