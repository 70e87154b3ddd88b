"""The permissions that a user grants, or that a signature declares."""

import re
from typing import Literal

from msgspec import Struct


class Files(Struct, frozen=True):
    access: Literal["read", "write"]  # write implies read
    path: str


class Network(Struct, frozen=True):
    host: str  # in lower case; `*.example.com` stands for its subdomains
    port: int | None  # None for any


class Variable(Struct, frozen=True):
    name: str


class Scope(Struct, frozen=True):
    name: str


Permission = Files | Network | Variable | Scope

_FILES = re.compile(r"fs:(read|write):((?:/|~/|[A-Za-z]:[\\/])[^\x00-\x1f]*)")
_NETWORK = re.compile(r"net:((?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?")
_VARIABLE = re.compile(r"env:([A-Za-z_][A-Za-z0-9_]*)")
_SCOPE = re.compile(r"[!#-\[\]-~]+")  # RFC 6749, section 3.3


def parse(text: str) -> Permission:
    """Read one permission, such as `fs:read:/data`. Raises `ValueError`, whose message quotes none of `text`."""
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
