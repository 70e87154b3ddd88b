"""The views that one connection has, each with its own lists.

A session of the older era has the one view that its `initialize` gave. In the stateless era each request names its own.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from etdi.core import limits
from etdi.core.definitions.comparison import LiveLists
from etdi.core.definitions.snapshot import View
from etdi.core.jsontext import Object
from etdi.wire.lists import ListCache
from etdi.wire.messages import Request
from etdi.wire.server import ServerSide


class Views:
    """Finds the lists that a request rests on."""

    def __init__(self, server: ServerSide, user: str, on_news: Callable[[ListCache], None]) -> None:
        self.hello: Request | None = None  # the host's `initialize`
        self.latest: ListCache | None = None  # its comparison decides whether the server may speak unasked
        self._server, self._user, self._on_news = server, user, on_news
        self._caches: dict[str, ListCache] = {}
        self._not_started: str | None = None

    def __iter__(self) -> Iterator[ListCache]:
        return iter(list(self._caches.values()))

    def of(self, request: Request) -> ListCache:
        """The lists for this request's view."""
        is_hello = request.method == "initialize"
        view = request.view if is_hello or request.stateless else self.hello.view if self.hello else View()
        view = replace(view, user=self._user) if self._user else view
        if self.latest and self.latest.live.view == view:  # comparing is quicker than working out the key
            return self.latest
        if view.key not in self._caches:
            if len(self._caches) >= limits.VIEWS:
                del self._caches[next(iter(self._caches))]
            self._caches[view.key] = self._new(view, {} if is_hello else request.identity)
        return self._caches[view.key]

    def reset(self, not_started: str | None) -> None:
        """Drop what was known of the server, which has been started now, or was `not_started` for this reason."""
        self._not_started = not_started
        for key, old in self._caches.items():
            new = self._caches[key] = self._new(old.live.view, old.reader.identity)
            new.shown_to_host = old.shown_to_host
            self.latest = new if old is self.latest else self.latest

    def _new(self, view: View, identity: Object) -> ListCache:
        cache = ListCache(self._server, view, identity, self._on_news)
        if self._not_started is not None:
            cache.live = LiveLists(view, failure=self._not_started or None, is_started=False)
        return cache
