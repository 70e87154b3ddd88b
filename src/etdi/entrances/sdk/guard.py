"""Middleware for a client on the official SDK: the gate, with no proxy process."""

import asyncio
import logging
import os
import sys
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import mcp_types
from mcp import ClientSession, MCPError
from mcp.client import MCPMessage, SendNext
from pydantic import TypeAdapter

from etdi.core.config import check_name
from etdi.core.definitions.snapshot import Kind, View
from etdi.core.definitions.state import State
from etdi.core.errors import ConfigError, Refused, ServerError
from etdi.core.jsontext import Object
from etdi.core.operations import PARENT_VARIABLE, Caller
from etdi.core.verdict import Code
from etdi.entrances.sdk import questions
from etdi.entrances.sdk.conduit import Conduit, Send, identity_of, reply_of, request_of, result_of
from etdi.entrances.sdk.questions import Approval, Review
from etdi.gate import Gate
from etdi.review import acceptance
from etdi.store.home import Home
from etdi.transports.remote.address import Address
from etdi.wire import greeting, replies
from etdi.wire.messages import Request, member
from etdi.wire.watch import Watch

log = logging.getLogger("etdi")

_BY = "the application's prompt"
_RAW: TypeAdapter[Any] = TypeAdapter(dict[str, Any])
_listing: ContextVar[int] = ContextVar("etdi_listing", default=0)  # the session on which etdi itself is asking


class Guard:
    """Put it last in `Client(middleware=[...])`, so that what it checks is what is sent.

    `name` is your name for the server. `origin` is the URL or package URL that you connect to. `review` and `approve`
    ask a person, and return True for yes; without them, the `etdi` command and the console do.
    """

    def __init__(
        self,
        name: str,
        *,
        review: Callable[[Review], Awaitable[bool]] | None = None,
        approve: Callable[[Approval], Awaitable[bool]] | None = None,
        origin: str | None = None,
        home: str | os.PathLike[str] | None = None,
    ) -> None:
        self._gate = Gate(Home(home), check_name(name))
        if self._gate.settings.sandbox:
            raise ConfigError(f"{name} has `sandbox = true`, which only `etdi run` and `etdi serve` can honour")
        self._remote = bool(origin and not origin.startswith("pkg:"))
        origin = Address.parse(origin).shown if origin and self._remote else origin
        self._gate.standings.identify({"url": origin} if self._remote else {}, (origin,) if origin else ())
        self._review, self._approve = review, approve
        self._caller = Caller(is_tool=PARENT_VARIABLE in os.environ)
        self._conduits: weakref.WeakKeyDictionary[ClientSession, Conduit] = weakref.WeakKeyDictionary()
        self._reviewing = asyncio.Lock()
        self._declined = ""

    async def __call__(self, message: MCPMessage[ClientSession], call_next: SendNext) -> dict[str, Any]:
        session = message.context
        if message.is_notification or _listing.get() == id(session):
            return await call_next(message)

        sent = False

        async def send(_method: str, params: Object) -> Object:
            nonlocal sent
            sent = True
            return await call_next(replace(message, params=params))

        request = request_of(message.method, message.params)
        if request.method in ("initialize", "server/discover"):
            return await self._greet(session, request, send)
        conduit = self._conduits.get(session) or self._connect(session, request)
        watch, serve = conduit.watch, partial(conduit.serve, request, self._caller, send)
        if not request.method.startswith(("tools/", "prompts/")):
            return await serve()

        if self._review and (watch.lister.snapshot is None or watch.standing().waiting):
            with suppress(ServerError):  # the request itself will report it
                await watch.recheck(Kind.TOOL)
                await self._offer_review(watch)
        result = await serve()
        # Only what never reached the server is tried again, so no result of the server's can ask for that.
        if not sent and await self._offer_review(watch):
            result = await serve()
        if not sent and await self._offer_approval(member(member(result, "_meta"), replies.DECISION)):
            result = await serve()
        return result

    def _connect(self, session: ClientSession, request: Request) -> Conduit:
        view = request.view if request.stateless or request.method == "initialize" else View()
        ask = partial(_ask, weakref.ref(session))
        conduit = Conduit(self._gate, view, identity_of(request.meta), ask, remote=self._remote)
        return self._conduits.setdefault(session, conduit)

    async def _greet(self, session: ClientSession, request: Request, send: Send) -> Object:
        """A session cannot list before its handshake is over, so it gets the accepted instructions, or none."""
        try:
            reply = reply_of(await send(request.method, request.params))
        except MCPError as error:
            if type(error) is not MCPError:  # the SDK's own, about the connection
                raise
            return result_of(replies.reworded(reply_of(error), f"the server refused {request.method}"))
        self._conduits.pop(session, None)  # the client may have tried the other era first
        watch = self._connect(session, request).watch
        watch.lister.greet(reply)
        return result_of(greeting.for_host(request, reply, self._gate.name, watch.standing(), notice=False))

    async def _offer_review(self, watch: Watch) -> bool:
        """Whether something was accepted."""
        if not self._review:
            return False
        home, name = self._gate.home, self._gate.name
        async with self._reviewing:
            standing = watch.standing()
            if not (standing.waiting and standing.current and self._may_ask()):
                return False
            record = home.servers.get(name)
            if record.state is State.ACCEPTED or record.fingerprint == self._declined:
                return False
            if await self._review(await asyncio.to_thread(questions.review_of, home, record)) is True:
                try:
                    return bool(acceptance.accept(home, name, record.fingerprint, by=_BY))
                except Refused as refusal:
                    log.warning("%s", refusal)
            self._declined = record.fingerprint
            return False

    async def _offer_approval(self, decision: Object) -> bool:
        """Whether there is now an answer for the call."""
        if not (self._approve and decision.get("code") == Code.APPROVAL_REQUIRED and self._may_ask()):
            return False
        approvals, roles = self._gate.checks.approvals, self._gate.home.config().user.roles
        for pending in approvals.pending():
            if pending.id == decision["approval"] and pending.allows(roles) and len(pending.chain) <= 1:
                allow = await self._approve(questions.approval_of(pending)) is True
                with suppress(Refused):  # someone else has answered
                    approvals.decide(pending.id, allow, by=_BY, roles=roles)
                return True
        return False

    def _may_ask(self) -> bool:
        """A tool must not answer for the user, nor a script where the configuration wants a terminal."""
        at_terminal = sys.stdin is not None and sys.stdin.isatty()
        return not self._caller.is_tool and (at_terminal or self._gate.settings.confirm != "terminal")


async def _ask(reference: "weakref.ref[ClientSession]", method: str, params: Object) -> Object:
    session = reference()
    assert session
    before = _listing.set(id(session))
    try:
        return dict(await session.send_request(mcp_types.Request[Object, str](method=method, params=params), _RAW))
    finally:
        _listing.reset(before)
