"""One view of a connection: its lists, and how they stand at the gate."""

import math
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from etdi.core.definitions import pages
from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.errors import ServerError
from etdi.core.verdict import Denial
from etdi.gate import Gate
from etdi.wire.envelopes import Reply
from etdi.wire.lister import Lister

_SLOW_RECHECK_SECONDS = 5.0
_FRESH_SECONDS = 0.005  # the store is read after a call arrives, and again if its list takes longer than this
_LARGE_LIST_BYTES = 128_000


class Watch:
    """`costly` says whether the server is remote or busy, which makes a list slow to come."""

    def __init__(self, gate: Gate, lister: Lister, costly: Callable[[], bool]) -> None:
        self.lister = lister
        self._gate, self._costly = gate, costly
        self._listed: Snapshot | None = None
        self._current: Snapshot | None = None
        self._last: Comparison | None = None
        self._compared_with: Snapshot | None = None
        self._requested: frozenset[str] = frozenset()  # the pages that the host has read
        self.failure: str | None = None  # why the lists cannot be read

    def standing(self, age: float = 0) -> Comparison:
        """By the lists as last read, and the store as it is now. No call may rely on one with an `age`."""
        standing = self._gate.standings.of(self.lister.view, self._current, age)
        if self._listed and self.lister.pages and standing.accepted is not self._compared_with:
            standing = self._gate.standings.of(self.lister.view, self._comparable(self._listed), age)
        if self.failure and not standing.block and (self._current is None or self._gate.settings.scope != "tool"):
            standing = replace(standing, block=Denial.failure(self.failure))
        self._last = standing
        return standing

    def recent(self) -> Comparison:
        """For a server's messages, which can come in floods. A session's poll keeps it a moment old at most."""
        return self._last if self._last and not self._last.block and self._last.current else self.standing()

    def confirm(self, meanwhile: Callable[[], None], then: Callable[[Comparison | None], None]) -> None:
        """A quick `recheck` for a call, where nothing has changed. Otherwise `then` gets None."""
        before, started = self._last, time.monotonic()

        def read_store() -> None:
            self.standing()
            meanwhile()

        def compared(same: bool) -> None:
            now = self.standing() if time.monotonic() - started > _FRESH_SECONDS else self._last
            then(before if same and now is before and self._listed is self.lister.snapshot else None)

        if before is None or before.waiting or self.failure or self._gate.settings.scope != "tool":
            then(None)
        else:
            self.lister.confirm(self._age(), read_store, compared)

    async def look(
        self, kinds: Iterable[Kind] = (), age: Callable[[], float] = float, *, whole: bool = False
    ) -> Comparison:
        """List `kinds` afresh, and any list that is missing or announced as changed. Raises `ServerError`."""
        try:
            listed = await self.lister.refresh(kinds, age, rediscover=whole)
        except ServerError as error:
            self.failure, self._last = str(error), None
            raise
        self.failure = None
        return self._observe(listed)

    def saw_page(self, uri: str, reply: Reply) -> Comparison:
        """The standing now that a host has read this page."""
        self.lister.saw_page(uri, reply)
        self._requested, self._listed = self._requested | {uri}, None
        assert self.lister.snapshot
        return self._observe(self.lister.snapshot)

    def _observe(self, listed: Snapshot) -> Comparison:
        current = self._current if self._current and listed is self._listed else self._comparable(listed)
        self._last = self._gate.standings.observe(self.lister.view, current)
        return self._last

    def _comparable(self, listed: Snapshot) -> Snapshot:
        """The lists as they are held against the baseline."""
        self._listed = self._current = listed
        if self.lister.greeting is None or self.lister.pages:
            accepted = self._compared_with = self._gate.standings.of(self.lister.view, listed).accepted
            self._current = pages.comparable(listed, accepted, self._requested)
            if self.lister.greeting is None:  # no handshake, so no instructions were offered to anyone
                self._current = replace(self._current, instructions=accepted.instructions)
        return self._current

    async def recheck(self, kind: Kind, *, afresh: bool = False) -> Comparison:
        """The standing on which a call may rely. Under a wider scope, any definition can block it."""
        self.standing(age=math.inf)  # reads the configuration
        whole = self._gate.settings.scope != "tool"
        return await self.look(Kind if whole else (kind,), float if afresh else self._age, whole=whole)

    def _age(self) -> float:
        if (seconds := self._gate.settings.recheck_seconds) is not None:
            return seconds
        return _SLOW_RECHECK_SECONDS if self._costly() or self.lister.tool_bytes > _LARGE_LIST_BYTES else 0.0


class Unstarted(Watch):
    """The view of a server that etdi holds back, and so cannot list. `failure` says why, if not its source."""

    def standing(self, age: float = 0) -> Comparison:
        standing = self._gate.standings.of(self.lister.view, None, age)
        if self.failure or not standing.block:
            return replace(standing, block=Denial.failure(self.failure or "the server has not started yet"))
        return standing

    async def look(
        self, kinds: Iterable[Kind] = (), age: Callable[[], float] = float, *, whole: bool = False
    ) -> Comparison:
        return self.standing()
