"""The plan for starting a local server, and the way to any server that results."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct

from etdi.core.definitions.comparison import RunningServer
from etdi.transports.link import Link
from etdi.transports.target import Stderr, Target

ChannelHandler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class LaunchPlan(Struct, frozen=True):
    """How a local server is to be started. Each feature in turn may return a changed plan."""

    name: str
    target: Target
    command: tuple[str, ...]
    env: dict[str, str]
    cwd: str | None
    stderr: Stderr
    channel: ChannelHandler  # serves a confined server's calls to tools
    is_for_review: bool  # a review looks at a package's newest version, and a gateway keeps to the accepted one
    running: RunningServer = RunningServer()
    link: Link | None = None  # in place of a plain process


class Route(Struct, frozen=True):
    """A way to reach a server. Nothing has been started: a gateway opens `link` only if `running` was accepted."""

    running: RunningServer
    link: Link
