"""Connecting to a server only to read its definitions."""

import asyncio

from etdi import __version__
from etdi.core.definitions.snapshot import PLAIN_VIEW, Kind, Snapshot, View
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.transports.link import Link
from etdi.wire import replies
from etdi.wire.envelopes import ServerMessage
from etdi.wire.greeting import STATELESS_VERSION
from etdi.wire.lister import Lister, ListRefused
from etdi.wire.messages import CAPABILITIES, CLIENT_INFO, METHOD_NOT_FOUND, VERSION, encode
from etdi.wire.upstream import Upstream

START_SECONDS = 120.0  # `npx` and `uvx` may have to download the server first
_CLIENT = {"name": "etdi", "version": __version__}
_ANSWERS: dict[str, Object] = {"ping": {}, "roots/list": {"roots": []}}


async def probe(link: Link, view: View = PLAIN_VIEW) -> tuple[View, Snapshot]:
    """List the server as a client with this view would. A server that has only the newer era gets that one."""

    def answer(asked: ServerMessage) -> None:
        if asked.id is not None and asked.method in _ANSWERS:
            upstream.send(encode({"id": asked.id, "result": _ANSWERS[asked.method]}))
        elif asked.id is not None:
            upstream.send(replies.error(METHOD_NOT_FOUND, "etdi is only reading definitions").to(asked.id))

    upstream = Upstream(answer, lambda _reason: None)
    try:
        await upstream.open(link)
        try:
            lister = await _greet(upstream, view)
        except ListRefused as refusal:
            if view != PLAIN_VIEW or refusal.reply.own:
                raise
            try:
                lister = await _greet(upstream, View(STATELESS_VERSION))
            except ListRefused:
                raise refusal from None
        return lister.view, await lister.refresh(Kind)
    finally:
        await link.close()


async def _greet(upstream: Upstream, view: View) -> Lister:
    meta = {VERSION: view.protocol, CAPABILITIES: view.capabilities, CLIENT_INFO: _CLIENT}
    lister = Lister(upstream, view, meta if view.stateless else {})
    if not view.protocol:
        return lister
    hello = {"protocolVersion": view.protocol, "capabilities": view.capabilities, "clientInfo": _CLIENT}
    method, params = ("server/discover", {"_meta": meta}) if view.stateless else ("initialize", hello)
    try:
        async with asyncio.timeout(START_SECONDS):
            reply = await upstream.ask(method, params)
    except TimeoutError:
        raise ServerError(f"the server did not answer {method} within {START_SECONDS:.0f} seconds") from None
    if reply.is_error:
        raise ListRefused(method, reply)
    lister.greet(reply)
    if not view.stateless:
        upstream.send(encode({"method": "notifications/initialized"}))
    return lister
