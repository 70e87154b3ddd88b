"""Decides whether a host's allow and deny lists let it start a server. No I/O.

The lists match a server's command or URL, and wrapping changes both. So a wrapped server can slip past a deny list, or
drop off an allow list.
"""

import re
import socket
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, Protocol
from urllib.parse import urljoin

from msgspec import Struct

from etdi.features.hosts.syntax import Unreadable

_URL = re.compile(r"([^/:]*)://(?:[^/?#]*@)?([^/?#]*?)\.?(?::([\d*]+))?([/?][^#]*)?(?:#.*)?", re.DOTALL)
_DEFAULT_PORTS = {"http": "80", "https": "443"}


class ListedServer(Struct, frozen=True):
    """What a host compares with its lists."""

    name: str
    command: tuple[str, ...] = ()
    url: str | None = None


class Lists(Protocol):
    """The allow list and the deny list of one host."""

    def denies(self, server: ListedServer) -> bool:
        """Whether the server is on the deny list."""

    def allows(self, server: ListedServer) -> bool:
        """Whether the server passes the allow list, or there is none."""

    def names_command(self, server: ListedServer) -> bool:
        """Whether the allow list has the server's command, and not only its name."""


class MatcherLists(Struct, frozen=True):
    """The lists of Claude Code and VS Code, whose items have a `serverName`, a `serverCommand` or a `serverUrl`."""

    allowed: list[Any] | None
    denied: list[Any]
    expand: Callable[[str], str]  # fills in the host's variables
    name_suffices: bool  # False: a name is ignored once the allow list has a command (or, for a remote server, a URL)

    def denies(self, server: ListedServer) -> bool:
        return self._has_name(self.denied, server) or self._has_target(self.denied, server)

    def allows(self, server: ListedServer) -> bool:
        if self.allowed is None or self._has_target(self.allowed, server):
            return True
        stricter = _values(self.allowed, "serverUrl" if server.url else "serverCommand")
        return self._has_name(self.allowed, server) and (self.name_suffices or not stricter)

    def names_command(self, server: ListedServer) -> bool:
        return self._has_target(self.allowed or [], server)

    def _has_name(self, items: list[Any], server: ListedServer) -> bool:
        return server.name in _values(items, "serverName")

    def _has_target(self, items: list[Any], server: ListedServer) -> bool:
        if server.url:
            url = self.expand(server.url)
            return any(url_matches(self.expand(str(pattern)), url) for pattern in _values(items, "serverUrl"))
        commands = (command for command in _values(items, "serverCommand") if isinstance(command, list))
        words = list(map(self.expand, server.command))
        return any([self.expand(str(word)) for word in command] == words for command in commands)


def _values(items: list[Any], key: str) -> list[Any]:
    return [item[key] for item in items if isinstance(item, dict) and key in item]


def url_matches(pattern: str, url: str) -> bool:
    """Whether a URL matches a `serverUrl` pattern, in which `*` stands for any text.

    A pattern with no path matches every path. One with no port matches the default port, or every port if its host has
    a `*`. Either side may be one that `urlsplit` refuses, such as `*://localhost:*`.
    """
    wanted, given = _URL.fullmatch(pattern), _URL.fullmatch(url)
    if not (wanted and given):
        return pattern == "*"
    scheme, default_port = given[1].lower(), _DEFAULT_PORTS.get(given[1].lower(), "")
    path = urljoin("http://host/", f"./{(given[4] or '').removeprefix('/')}").removeprefix(
        "http://host"
    )  # applies `..`
    bare = path.partition("?")[0]
    return (
        _wildcard(wanted[1].lower(), scheme)
        and _wildcard(_host(wanted[2]), _host(given[2]))
        and _wildcard(wanted[3] or ("*" if "*" in wanted[2] else default_port), given[3] or default_port)
        and any(_wildcard(wanted[4] or "*", text) for text in (path, bare, bare.removesuffix("/")))
    )


def _host(text: str) -> str:
    """Returns a host in lower case, or an IPv4 address such as `127.1` in its usual form."""
    try:
        return socket.inet_ntoa(socket.inet_aton(text))
    except (OSError, ValueError):
        return text.lower()


def _wildcard(pattern: str, text: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))  # only `*` is special


class CodexLists(Struct, frozen=True):
    """The table `mcp_servers` of Codex's `requirements.toml`: an allow list of names, each with a command or URL."""

    allowed: dict[str, Any]

    def denies(self, server: ListedServer) -> bool:
        return False

    def allows(self, server: ListedServer) -> bool:
        match self.allowed.get(server.name):
            case {"identity": {"url": matcher}} if server.url:
                return _codex_matches(matcher, server.url)
            case {"identity": {"command": {"executable": program, "args": list(matchers)}}}:
                matchers = [program, *matchers]
                return len(matchers) == len(server.command) and all(map(_codex_matches, matchers, server.command))
            case {"identity": {"command": program}}:
                return server.command[:1] == (program,)
        return False

    def names_command(self, server: ListedServer) -> bool:
        return self.allows(server)


def _codex_matches(matcher: Any, text: str) -> bool:
    match matcher:
        case {"match": "exact", "value": value}:
            return bool(text == value)
        case {"match": "prefix", "value": str(value)}:
            return text.startswith(value)
        case {"match": "regex", "expression": str(expression)}:
            try:
                return bool(re.fullmatch(expression, text))
            except re.error:
                raise Unreadable("etdi cannot read a regular expression in Codex's requirements.toml") from None
    return bool(text == matcher)
