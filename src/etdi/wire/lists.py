"""When a server is listed again, and which requests may share one list.

A server can change a tool without saying so, and only a new list shows that. So a request waits for a round of lists
that began after it arrived, and all requests that arrive during one round share the next. Where a list is costly,
because the server is remote or slow, a request may rely on one from the last few seconds.
"""

from collections import deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import limits
from etdi.core.definitions.comparison import Comparison, LiveLists
from etdi.core.definitions.snapshot import Kind, View
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.wire.dialogue import Dialogue, Steps
from etdi.wire.envelopes import Reply
from etdi.wire.listing import DefinitionReader
from etdi.wire.server import ServerSide

_KINDS = tuple(Kind)


class ListNeed(Struct, eq=False):
    """What one request needs of the lists."""

    kinds: tuple[Kind, ...]  # these must be fresh; any list that is missing or announced as changed is read too
    max_age: float  # 0: they must be asked for after the request arrived
    then: Callable[[ServerError | None], None]
    with_instructions: bool = False  # a stateless server's instructions must be fresh as well


class ListCache:
    """The lists of one view of the server."""

    def __init__(
        self, server: ServerSide, view: View, identity: Object, on_news: Callable[["ListCache"], None]
    ) -> None:
        self.reader = DefinitionReader(view, identity)
        self.live = LiveLists(view)  # a new value only when something in it has changed
        self.comparison: Comparison | None = None  # the driver keeps it up to date
        self.shown_to_host: Comparison | None = None  # the one on which the host's own lists are based
        self._server, self._on_news = server, on_news
        self._read_at: dict[Kind, float] = {}  # a list that was announced as changed has no entry
        self._round: Dialogue | None = None
        self._sharing: list[ListNeed] = []  # those that the running round serves
        self._round_kinds: list[Kind] = []
        self._queue: deque[ListNeed] = deque()
        self._slow_lists = 0  # in a row
        self._has_background_need = self._is_repeating = False

    def wait(self, need: ListNeed, *, may_join: bool = False) -> None:
        """Call `need.then` once the lists are fresh enough. With `may_join`, a round that is running will do."""
        if may_join and self._round and all(kind in self._round_kinds for kind in need.kinds):
            self._sharing.append(need)
        else:
            self._queue.append(need)
            self._serve()

    def drop(self, need: ListNeed) -> None:
        """Stop serving a request. A round that nobody waits for is given up, as the server may never answer it."""
        if need in self._queue:
            self._queue.remove(need)
        elif need in self._sharing:
            self._sharing.remove(need)
            if self._round and not self._sharing:
                self._round.stop()
                self._round, self._is_repeating = None, False
                self._forget(self._round_kinds)
                self._serve()

    def announce(self, kind: Kind) -> None:
        """Note that the server says that a list has changed."""
        self._read_at.pop(kind, None)

    def read_in_background(self, *, keeps_round: bool = False) -> None:
        """Read what is missing or announced as changed, so that a change is recorded before any request needs it.

        With `keeps_round`, the round that is running will do, and it goes on even if no request waits for it.
        """
        if self.live.is_started and not self._has_background_need:
            self._has_background_need = True
            self.wait(ListNeed((), 0, self._background_read_ended), may_join=keeps_round)

    def _background_read_ended(self, _failure: ServerError | None) -> None:
        self._has_background_need = False
        self._on_news(self)

    def saw_app_page(self, uri: str, reply: Reply) -> None:
        self.reader.saw_app_page(uri, reply)
        self._update(requested_pages=self.live.requested_pages | {uri}, snapshot=self.reader.snapshot)

    def tick(self) -> None:
        if self._round:
            self._round.tick()

    def _serve(self) -> None:
        """Serve the waiting requests in order, so that calls reach the server in the host's order."""
        while self._queue and self._round is None:
            if self._due(self._queue[0]) or self.reader.has_changed or self.reader.must_discover:
                self._start_round()
            else:
                self._queue.popleft().then(None)

    def _due(self, need: ListNeed) -> list[Kind]:
        """The lists that must be read before this request can go on."""
        oldest = self._server.now - need.max_age
        return [
            kind
            for kind in _KINDS
            if kind not in self._read_at or (kind in need.kinds and self._read_at[kind] <= oldest)
        ]

    def _start_round(self) -> None:
        self._sharing, self._queue = list(self._queue), deque()
        due = {kind for need in self._sharing for kind in self._due(need)}
        self._round_kinds = [kind for kind in _KINDS if kind in due]
        with_instructions = bool(due) and any(need.with_instructions for need in self._sharing)
        self._round = Dialogue(self._server, self._read(self._round_kinds, with_instructions), self._end_round)
        self._round.start()

    def _read(self, kinds: list[Kind], with_instructions: bool) -> Steps[None]:
        reader, server = self.reader, self._server
        if reader.must_discover or (with_instructions and reader.identity):
            yield from reader.discover()
        for kind in kinds:
            asked, was_idle = server.now, not server.is_busy
            self._read_at[kind] = asked  # now, so that a change which is announced from here on makes it due again
            yield from reader.read_list(kind)
            if kind in self._read_at:
                self._read_at[kind] = server.now
            if kind is Kind.TOOL and was_idle:
                self._slow_lists = self._slow_lists + 1 if server.now - asked > limits.SLOW_LIST_SECONDS else 0
        if reader.has_changed:
            yield from reader.make_snapshot()

    def _end_round(self, failure: ServerError | None) -> None:
        served, self._sharing, self._round = self._sharing, [], None
        if failure:  # one failure answers all that waited, or each would wait for its own in turn
            self._forget(self._round_kinds)
            served, self._queue = [*served, *self._queue], deque()
        is_slow = self._slow_lists >= 2  # a server that has just started is often slow once
        live, reason, greeted = self.live, failure and str(failure), self.reader.greeting is not None
        snapshot, refused = self.reader.snapshot, self.reader.refused
        if live.snapshot is not snapshot or (live.failure, live.is_slow, live.refused) != (reason, is_slow, refused):
            self._update(snapshot=snapshot, failure=reason, is_slow=is_slow, greeted=greeted, refused=refused)
        # A change that was announced during the round needs another. One is enough, or a server could stall for ever.
        is_outdated = any(kind not in self._read_at for need in served for kind in need.kinds)
        self._is_repeating = is_outdated and not failure and not self._is_repeating
        if self._is_repeating:
            served, self._queue = [], deque([*served, *self._queue])
        for need in served:
            need.then(failure)
        self._serve()

    def _forget(self, kinds: list[Kind]) -> None:
        for kind in kinds:
            self._read_at.pop(kind, None)

    def _update(self, **changes: object) -> None:
        self.live = replace(self.live, **changes)
