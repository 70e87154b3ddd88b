"""Middleware for a server on the official SDK, or on fastmcp."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, cast

from mcp import ClientSession, MCPError
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp_types import CallToolResult

from etdi.core.definitions.comparison import RunningServer
from etdi.core.errors import UsageError
from etdi.core.jsontext import Object
from etdi.core.operations import CALL_TOKEN, PARENT_VARIABLE, Caller
from etdi.entrances.sdk.attach import METHODS, Attacher, Credentials
from etdi.entrances.sdk.embedded import EmbeddedConnection, Send, reply_of, request_of, result_of
from etdi.features.sandbox import inside
from etdi.gate import Gate
from etdi.store.home import Home
from etdi.wire.envelopes import Reply
from etdi.wire.messages import identity_of, member


@dataclass(frozen=True)
class _CurrentCall:
    """The request that the server is handling in this task, with the call token that it came with."""

    token: str | None
    send: Send  # to this server, from inside it

    async def reply(self, method: str, params: Object) -> Reply:
        try:
            return reply_of(await self.send(method, params))
        except MCPError as error:
            return reply_of(error)


_running: ContextVar[_CurrentCall | None] = ContextVar("etdi_call", default=None)


class Provider:
    """Attaches a manifest's signatures to the tools, and passes a call's token on to the calls that its tool makes.

    Text that differs from the manifest only in indentation is served as it was signed.
    With `credentials`, it also attaches an access token, and keeps it renewed.
    """

    def __init__(
        self, manifest: str | os.PathLike[str] | None = None, *, credentials: Credentials | None = None
    ) -> None:
        self._attacher = Attacher(manifest, credentials)
        self._may_wait = credentials is not None
        _pass_tokens_on()

    def install(self, server: Any) -> None:
        """Add this middleware to an `MCPServer`, a low-level `Server` or a `FastMCP`."""
        # fastmcp's own middleware sees tools before they take the form that is sent, and so signed.
        getattr(server, "_mcp_server", server).middleware.append(self)

    async def __call__(self, context: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        if context.method in METHODS:
            result = await call_next(context)
            if not isinstance(result, dict):  # Other middleware has answered in the server's place.
                return result
            if self._may_wait and context.method == "tools/list":
                return await asyncio.to_thread(self._attacher.to, context.method, result)
            return self._attacher.to(context.method, result)
        if context.method not in ("tools/call", "resources/read", "prompts/get"):
            return await call_next(context)
        meta = member(dict(context.params or {}), "_meta")

        async def send(method: str, params: Object) -> Object:
            inner = replace(context, method=method, params=params, meta=None)
            return cast(Object, await self(inner.with_meta(identity_of(meta) | member(params, "_meta")), call_next))

        token = meta.get(CALL_TOKEN)
        before = _running.set(_CurrentCall(token if isinstance(token, str) else None, send))
        try:
            return await call_next(context)
        finally:
            _running.reset(before)


async def call_tool(name: str, arguments: Mapping[str, Any] | None = None) -> CallToolResult:
    """From inside a tool, call another tool of the same server, through the gate that guards the server.

    A denial is a result with `is_error`. A server that no gateway has started or called has no gate to ask.
    """
    if (running := _running.get()) is None:
        raise UsageError("etdi.call_tool works only inside a tool, on a server that has etdi.Provider")
    params: Object = {"name": name, "arguments": dict(arguments or {})}
    if running.token:
        params["_meta"] = {CALL_TOKEN: running.token}
    if inside.is_sandboxed():
        result = result_of(await inside.call_own(request_of("tools/call", params).line, running.reply))
    elif server := os.environ.get(PARENT_VARIABLE):
        gate = _own_gate(server)
        state = gate.home.servers.get(server)  # as the gateway found it when it started this process
        itself = RunningServer(state.source, state.served_by)
        embedded = EmbeddedConnection(gate, itself, running.send, Caller(is_tool=True))
        result = await embedded.serve(request_of("tools/call", params), running.send)
    elif running.token:
        raise UsageError(f"this call came through a gate: set {PARENT_VARIABLE} and ETDI_HOME, so that it can be asked")
    else:
        result = await running.send("tools/call", params)
    return CallToolResult.model_validate(result)


@functools.cache
def _own_gate(server: str) -> Gate:
    return Gate(Home(), server)


@functools.cache
def _pass_tokens_on() -> None:
    """Make every SDK client of this process send the running call's token with its own requests.

    The SDK has no hook for all clients of a process, so this wraps the methods of `ClientSession`, once.
    """
    for name in ("call_tool", "read_resource", "get_prompt", "subscribe_resource"):
        setattr(ClientSession, name, _with_token(getattr(ClientSession, name)))


def _with_token(plain: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @functools.wraps(plain)
    async def send(*arguments: Any, meta: Mapping[str, Any] | None = None, **options: Any) -> Any:
        if (running := _running.get()) and running.token:
            meta = {CALL_TOKEN: running.token, **(meta or {})}
        return await plain(*arguments, meta=meta, **options)

    return send
