"""Reading a server's definitions, for one view."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import jsontext, limits
from etdi.core.definitions import pages
from etdi.core.definitions.snapshot import Kind, Snapshot, View, index
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.wire import envelopes, greeting, unreviewed
from etdi.wire.envelopes import Reply
from etdi.wire.messages import METHOD_NOT_FOUND, UNSUPPORTED_VERSION, Id, member
from etdi.wire.upstream import Upstream

METHODS = {Kind.TOOL: "tools/list", Kind.PROMPT: "prompts/list", Kind.TEMPLATE: "resources/templates/list"}
CAPABILITY = {Kind.TOOL: "tools", Kind.PROMPT: "prompts", Kind.TEMPLATE: "resources"}

_CONFIRM_SECONDS = 2.0


class ListRefused(ServerError):
    def __init__(self, method: str, reply: Reply) -> None:
        said = str(envelopes.value((envelopes.members(reply.body) or {}).get("message")))
        if reply.own:
            super().__init__(said.partition(": ")[2])
        else:
            super().__init__(f"the server answered {method} with error {reply.error_code}", said)
        self.reply = reply


def is_wrong_version(error: Exception) -> bool:
    """The host must get this error as it is, to try again with another version."""
    return isinstance(error, ListRefused) and error.reply.error_code == UNSUPPORTED_VERSION


class Page(Struct, frozen=True):
    raw: bytes
    items: list[Any]
    cursor: Any


class Listing(Struct):
    pages: list[Page] | None  # None where the server has no such list
    definitions: dict[str, Object]
    asked: float  # the list is no older than this


class Lister:
    """`meta` is the `_meta` of a stateless view's requests. `busy` says whether a call is running."""

    def __init__(self, upstream: Upstream, view: View, meta: Object, busy: Callable[[], bool] = bool) -> None:
        self.view, self.meta = view, meta
        self.greeting: Object | None = None  # None where the server made no handshake
        self.listings: dict[Kind, Listing] = {}
        self.snapshot: Snapshot | None = None
        self.tool_bytes = 0
        self.pages: dict[str, Object | None] = {}  # those that the tools name; None for one that could not be read
        self._listed_pages: dict[str, Object] = {}  # the `_meta` of their entries in `resources/list`
        self._upstream, self._busy = upstream, busy
        self._params = {"_meta": meta} if meta else {}
        self._discover = bool(meta)
        self._changed = False
        self._announced = dict.fromkeys(Kind, 0.0)
        self._failure: tuple[float, ServerError] | None = None
        self.confirming: tuple[Id, float, Callable[[bool], None]] | None = None
        self._turn = asyncio.Lock()  # first come, first served, so calls keep their order

    def greet(self, reply: Reply) -> None:
        self.greeting, before = greeting.read(reply), self.greeting
        self._changed |= self.greeting != before
        self._discover = False

    def announce(self, kind: Kind) -> None:
        """The server says that a list has changed."""
        self._announced[kind] = time.monotonic()

    async def refresh(
        self, kinds: Iterable[Kind], age: Callable[[], float] = float, *, rediscover: bool = False
    ) -> Snapshot:
        """List `kinds` again unless they were asked for within `age()` seconds, and any list that is missing."""
        arrived = time.monotonic()
        async with self._turn:
            if self._failure and self._failure[0] > arrived:  # one failure answers all that waited for it
                raise self._failure[1]
            oldest = arrived - age()
            due = [kind for kind in Kind if self._is_due(kind, oldest if kind in kinds else 0.0)]
            try:
                if self._discover or (due and rediscover and self._params):
                    await self._rediscover()
                for kind in due:
                    await self._list(kind)
                if self._changed or self.snapshot is None:
                    tools, prompts, templates = (self.listings[kind].definitions for kind in Kind)
                    await self._read_pages(pages.named_in(tools))
                    instructions = (self.greeting or {}).get("instructions")
                    read = {uri: page for uri, page in self.pages.items() if page}
                    self.snapshot = Snapshot(
                        tools,
                        prompts,
                        templates,
                        None if instructions == "" else instructions,
                        read,
                        unreviewed.prose_in_info(self.greeting or {}),
                    )
                    self._changed = False
            except ServerError as error:
                self._failure = time.monotonic(), error
                self._announced |= dict.fromkeys(due, time.monotonic())
                raise
            return self.snapshot

    def confirm(self, age: float, meanwhile: Callable[[], None], then: Callable[[bool], None]) -> None:
        """The usual case of `refresh` for tools, without the cost of a task: is the list the same bytes as before?

        `meanwhile` runs while the server is answering. `then` gets False for anything else, even for
        an answer that is slow, and `refresh` must then decide.
        """
        asked, listing = time.monotonic(), self.listings.get(Kind.TOOL)
        settled = self.snapshot and not (self._changed or self._turn.locked() or self.confirming)
        if not (settled and listing and listing.pages) or listing.asked <= max(self._announced.values()):
            then(False)
        elif listing.asked > asked - age:
            meanwhile()
            then(True)
        elif len(listing.pages) > 1:
            then(False)
        else:
            known = listing.pages[0].raw

            def compare(reply: Reply) -> None:
                self.confirming = None
                same = reply.body == known and not reply.is_error and self.listings[Kind.TOOL] is listing
                listing.asked = max(asked, listing.asked) if same else 0.0
                then(same)

            request, line = self._upstream.again(METHODS[Kind.TOOL], self._params)
            self.confirming = request, asked, then
            self._upstream.forward(request, line, compare)
            meanwhile()

    def expire(self, seconds: float = _CONFIRM_SECONDS) -> None:
        """Call this now and then: `confirm` has no timer of its own."""
        if self.confirming and time.monotonic() - self.confirming[1] >= seconds:
            (request, _, then), self.confirming = self.confirming, None
            self._upstream.abandon(request)
            then(False)

    def saw_page(self, uri: str, reply: Reply) -> None:
        """A host has read a page, which may differ from the one that was read before."""
        self.pages[uri] = page = pages.describe(reply.body, self._listed_pages.get(uri))
        if self.snapshot and self.snapshot.pages.get(uri) != page:
            self.snapshot = replace(self.snapshot, pages={**self.snapshot.pages, uri: page})

    async def _read_pages(self, uris: list[str]) -> None:
        self.pages = {uri: page for uri, page in self.pages.items() if uri in uris}
        if not (unread := [uri for uri in uris if uri not in self.pages]):
            return
        asked = time.monotonic()
        self.pages |= dict.fromkeys(unread)
        with suppress(ServerError):  # the tools work without their pages, and a host's own read is checked anyway
            listing = await self._ask("resources/list", {}, asked)
            entries = envelopes.value((envelopes.members(listing.body) or {}).get("resources"))
            for entry in entries if isinstance(entries, list) else ():
                if member(entry, "_meta") and entry.get("uri") in uris:
                    self._listed_pages[entry["uri"]] = entry["_meta"]
            for uri in unread:
                if not (reply := await self._ask("resources/read", {"uri": uri}, asked)).is_error:
                    self.pages[uri] = pages.describe(reply.body, self._listed_pages.get(uri))

    def _is_due(self, kind: Kind, oldest: float) -> bool:
        # Equal counts as due, because Windows's clock is coarse.
        return kind not in self.listings or self.listings[kind].asked <= max(oldest, self._announced[kind])

    async def _rediscover(self) -> None:
        reply = await self._ask("server/discover", {}, time.monotonic())
        if not reply.is_error:
            self.greet(reply)
        elif reply.error_code != METHOD_NOT_FOUND or self.greeting is not None:
            raise ListRefused("server/discover", reply)
        self._discover = False

    async def _list(self, kind: Kind) -> None:
        asked, before = time.monotonic(), self.listings.get(kind)
        declared = member(self.greeting, "capabilities").get(CAPABILITY[kind]) is not None
        pages = None
        if declared or self.greeting is None or kind is Kind.TOOL:
            try:
                pages = await self._pages(kind, (before and before.pages) or [], asked)
            except ListRefused as refusal:
                # "No such method" is an answer, unless the server said that it has tools or has shown some.
                promised = kind is Kind.TOOL and (declared or (before and before.pages))
                # Nothing was declared without a handshake, and servers refuse what they lack with any code.
                guessed = kind is not Kind.TOOL and not (declared or (before and before.pages) or refusal.reply.own)
                if (
                    promised
                    or is_wrong_version(refusal)
                    or not (guessed or refusal.reply.error_code == METHOD_NOT_FOUND)
                ):
                    raise
        if before and before.pages == pages:
            before.asked = asked
        else:
            definitions = index(kind, (item for page in pages or () for item in page.items))
            self.listings[kind] = Listing(pages, definitions, asked)
            self._changed = True
            if kind is Kind.TOOL:
                self.tool_bytes = sum(len(page.raw) for page in pages or ())

    async def _pages(self, kind: Kind, known: list[Page], asked: float) -> list[Page]:
        method = METHODS[kind]
        params: Object = {}
        pages: list[Page] = []
        size = count = 0
        while len(pages) < limits.LIST_PAGES:
            reply = await self._ask(method, params, asked)
            # An empty cursor is a cursor, but some servers write one to mean the end, and then start over.
            if params == {"cursor": ""} and reply.body == pages[0].raw:
                return pages
            if reply.is_error:
                raise ListRefused(method, reply)
            same = len(pages) < len(known) and known[len(pages)].raw == reply.body
            page = known[len(pages)] if same else _page(kind, reply.body)
            pages.append(page)
            size, count = size + len(page.raw), count + len(page.items)
            if size > limits.LIST_BYTES or count > limits.LIST_ITEMS:
                raise ServerError(
                    f"the server's {method} is past the limit of {limits.LIST_ITEMS} definitions"
                    f" or {limits.LIST_BYTES // limits.MIB} MiB"
                )
            if page.cursor is None:
                return pages
            params = {"cursor": page.cursor}
        raise ServerError(f"the server's {method} has more than {limits.LIST_PAGES} pages")

    async def _ask(self, method: str, params: Object, asked: float) -> Reply:
        seconds = limits.BUSY_LIST_SECONDS if self._busy() else limits.LIST_SECONDS
        try:
            async with asyncio.timeout(asked + seconds - time.monotonic()):
                return await self._upstream.ask(method, self._params | params)
        except TimeoutError:
            raise ServerError(f"the server did not answer {method} within {seconds:.0f} seconds") from None


def _page(kind: Kind, raw: bytes) -> Page:
    try:
        body = jsontext.parse(raw)
    except jsontext.BadJson as error:
        raise ServerError(f"the server's {METHODS[kind]} cannot be read: {error}") from None
    if isinstance(body, dict) and kind is not Kind.TOOL and body.get(kind.plural) is None:
        body[kind.plural] = []  # Go writes null for an empty list, and some servers answer {} to what they lack
    if (
        not isinstance(body, dict)
        or not isinstance(body.get(kind.plural), list)
        or jsontext.has_case_twin(body, jsontext.folded(kind.plural, "nextCursor"))
    ):
        raise ServerError(f"the server's {METHODS[kind]} is malformed")
    return Page(raw, body[kind.plural], body.get("nextCursor"))
