"""The permissions that a user grants, or that a signature declares.

A user has a few more forms than a signature. `parse` reads a signature's, and `parse_granted` reads the user's.
"""

import re
from typing import Literal

from msgspec import Struct

from etdi.core.definitions.addresses import address_of, is_reserved


class Files(Struct, frozen=True):
    access: Literal["read", "write"]  # write implies read
    path: str

    @property
    def is_relative(self) -> bool:
        """Whether the path starts from the host's project folder."""
        return self.path.startswith(".")


class Network(Struct, frozen=True):
    host: str  # in lower case; `*.example.com` stands for its subdomains, and `*` for any other machine
    port: int | None  # None for any

    def covers(self, host: str, port: object) -> bool:
        """Whether this grants a host, which is in lower case and has no brackets, on a port."""
        if self.port not in (None, port):
            return False
        if self.host == "*":
            return not is_reserved(host)
        if self.host.startswith("*."):
            return host.endswith(self.host[1:]) and not address_of(host)
        return (address_of(host) or host) == (address_of(self.host) or self.host)


class Sockets(Struct, frozen=True):
    """Unix sockets, which a browser needs between its own processes."""


class Variable(Struct, frozen=True):
    name: str


class Scope(Struct, frozen=True):
    name: str


Permission = Files | Network | Sockets | Variable | Scope

ANY_HOST, SOCKETS = "net:*", "fs:sockets"

_FILES = re.compile(r"fs:(read|write):((?:/|~/|[A-Za-z]:[\\/])[^\x00-\x1f]*)")
_NETWORK = re.compile(r"net:((?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?")
_RELATIVE_FILES = re.compile(r"fs:(read|write):(\.(?:/[^\x00-\x1f]*)?)")
_ANY_HOST = re.compile(r"net:\*(?::([0-9]{1,5}))?")
_VARIABLE = re.compile(r"env:([A-Za-z_][A-Za-z0-9_]*)")
_SCOPE = re.compile(r"[!#-\[\]-~]+")  # RFC 6749, section 3.3


def parse(text: str) -> Permission:
    """Read a signed permission, such as `fs:read:/data`. Raises `ValueError`, whose message quotes none of `text`."""
    if text.startswith("fs:"):
        if not (match := _FILES.fullmatch(text)) or ".." in re.split(r"[\\/]", match[2]):
            raise ValueError("write fs:read:PATH or fs:write:PATH, with an absolute path and no `..`")
        return Files("read" if match[1] == "read" else "write", match[2])
    if text.startswith("net:"):
        if not (match := _NETWORK.fullmatch(text.lower())) or not 0 < int(match[2] or 1) < 65536:
            raise ValueError("write net:HOST or net:HOST:PORT")
        return Network(match[1], int(match[2]) if match[2] else None)
    if text.startswith("env:"):
        if not (match := _VARIABLE.fullmatch(text)):
            raise ValueError("write env:NAME")
        return Variable(match[1])
    if not _SCOPE.fullmatch(text):
        raise ValueError("it is not an fs:, net: or env: permission, nor an OAuth scope")
    return Scope(text)


def parse_granted(text: str) -> Permission:
    """Read a permission of the user's own. Raises `ValueError`, whose message quotes none of `text`."""
    if text == SOCKETS:
        return Sockets()
    if (match := _RELATIVE_FILES.fullmatch(text)) and ".." not in re.split(r"[\\/]", match[2]):
        return Files("read" if match[1] == "read" else "write", match[2])
    if (match := _ANY_HOST.fullmatch(text)) and 0 < int(match[1] or 1) < 65536:
        return Network("*", int(match[1]) if match[1] else None)
    if text.startswith("fs:") and not _FILES.fullmatch(text):
        raise ValueError(
            "write fs:read:PATH or fs:write:PATH, with a path that starts with /, ~/ or ./ and has no `..`"
        )
    return parse(text)
