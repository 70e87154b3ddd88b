"""Serving the host's requests, once the connection's view is known."""

import logging
from functools import partial

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind
from etdi.core.errors import ServerError
from etdi.core.verdict import Code, Denial
from etdi.gate import Gate
from etdi.wire import replies, unreviewed
from etdi.wire.calls import Calls
from etdi.wire.envelopes import Reply
from etdi.wire.forwarder import Forwarder
from etdi.wire.host import HostSide
from etdi.wire.lister import METHODS, ListRefused, is_wrong_version
from etdi.wire.messages import INVALID_PARAMS, METHOD_NOT_FOUND, Request, member
from etdi.wire.outcomes import Outcomes
from etdi.wire.upstream import Upstream
from etdi.wire.watch import Watch

log = logging.getLogger("etdi")

_LISTS = {method: kind for kind, method in METHODS.items()}


class Relay:
    """Each method returns etdi's own reply, or None if the server's will follow."""

    def __init__(self, gate: Gate, host: HostSide, upstream: Upstream) -> None:
        self._gate = gate
        self.outcomes = Outcomes(gate)
        self.forwarder = Forwarder(gate, host, upstream)
        self.calls = Calls(gate, host, self.forwarder, self.outcomes)
        self.log_level: Request | None = None  # asked for while the server was blocked

    async def serve(self, request: Request, watch: Watch) -> Reply | None:
        try:
            if request.method == "tools/call":
                return await self.calls.serve(request, watch)
            if request.method in _LISTS:
                return await self._list(request, watch, _LISTS[request.method])
            return await self._other(request, watch)
        except ListRefused as refusal:
            return replies.reworded(refusal.reply, f"etdi cannot read the definitions: {refusal}")

    async def _list(self, request: Request, watch: Watch, kind: Kind) -> Reply:
        """The host gets the very list that was checked, as one page."""
        if request.params.get("cursor") not in (None, ""):
            return replies.error(INVALID_PARAMS, "unknown cursor: etdi gives the whole list as one page")
        standing = await watch.look((kind,))
        shown = standing.shown(kind)
        if not shown and standing.block and standing.block.code is Code.GATEWAY_ERROR:
            log.error("%s", standing.block.reason)  # with no tool to call, nothing else would say why
        if not standing.waiting:
            listing = watch.lister.listings[kind]
            if listing.pages is None:
                return replies.error(METHOD_NOT_FOUND, "Method not found")
            if len(listing.pages) == 1 and list(map(id, shown)) == list(map(id, listing.pages[0].items)):
                return Reply(unreviewed.only_definitions(listing.pages[0].raw, kind))
        return replies.result(request, {kind.plural: shown}, cacheable=True)

    async def _other(self, request: Request, watch: Watch) -> Reply | None:
        ref = member(request.params, "ref")
        if request.method == "prompts/get":
            denial = (await watch.recheck(Kind.PROMPT)).check(Kind.PROMPT, str(request.params.get("name")))
            if denial and denial.code is Code.TOOL_UNKNOWN:
                return replies.error(INVALID_PARAMS, "the server has no such prompt")
        elif request.method in ("resources/read", "resources/subscribe"):
            denial = (await watch.recheck(Kind.TEMPLATE)).check_resource(str(request.params.get("uri")))
        else:
            standing = await self.standing(watch)
            denial = standing.block
            if request.method == "completion/complete" and not denial:
                kind, key = (Kind.PROMPT, "name") if ref.get("type") == "ref/prompt" else (Kind.TEMPLATE, "uri")
                denial = standing.check(kind, str(ref.get(key)))
                denial = denial if denial and denial.code is Code.BASELINE_DRIFT else None
        if denial:
            return self._in_the_servers_place(request, denial)
        follow = partial(self.outcomes.task_replied, request) if request.method.startswith("tasks/") else None
        before = partial(self._with_pages_checked, request, watch) if watch.lister.pages else None
        self.forwarder.forward(request, watch, before=before, after=follow)
        return None

    def _with_pages_checked(self, request: Request, watch: Watch, reply: Reply) -> Reply:
        """The host gets a page only as it was accepted, and with the accepted permissions."""
        uri = str(request.params.get("uri"))
        if request.method == "resources/read" and uri in watch.lister.pages and not reply.is_error:
            denial = watch.saw_page(uri, reply).check_page(uri)
            return replies.denial(request, self._gate.name, denial) if denial else reply
        if request.method == "resources/list" and not reply.is_error:
            accepted = watch.recent().accepted.pages
            listed = {uri: accepted.get(uri, {}).get("listed") for uri in watch.lister.pages}
            return Reply(unreviewed.with_accepted_pages(reply.body, listed))
        return reply

    def _in_the_servers_place(self, request: Request, denial: Denial) -> Reply:
        """Hosts send these while connecting, and some give up on an error."""
        if request.method == "resources/list":
            return replies.result(request, {"resources": []}, cacheable=True)
        if request.method == "ping" and not request.stateless:
            return replies.result(request, {})
        if request.method == "logging/setLevel":
            self.log_level = request
            return replies.result(request, {})
        return replies.denial(request, self._gate.name, denial)

    async def standing(self, watch: Watch) -> Comparison:
        """For a request that uses no definition. Only a wider scope lets a change block it."""
        try:
            if self._gate.settings.scope != "tool":
                return await watch.recheck(Kind.TOOL)
            if watch.lister.snapshot is None:
                return await watch.look()
        except ServerError as error:
            if is_wrong_version(error):
                raise
        return watch.standing()
