"""Decides whether a signature allows a server to serve its tool.

An origin is the URL of a remote server, or a package URL such as `pkg:npm/NAME@VERSION`. It keeps an impostor from
copying a genuine tool, with its signature, onto another server.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from etdi.core import masking

_PACKAGE = re.compile(r"pkg:([a-z]+)/(@?[^@?#\s]+)(?:@([^@?#\s]+))?")
_URL = re.compile(r"https?://[^\s/@#]+(?:/[^\s#]*)?")


def is_origin(text: str) -> bool:
    """Whether `text` is an origin that some server could match. One with a tag or a range of versions is not."""
    if package := _PACKAGE.fullmatch(text):
        return package[1] in ("npm", "pypi") and bool(re.fullmatch(r"\d[\w.!+-]*", unquote(package[3] or "0")))
    return bool(_URL.fullmatch(text))


def allows(origins: Iterable[str], served_by: Iterable[str]) -> bool:
    """Whether any of the signed `origins` matches any of the addresses that the server is known by."""
    return any(_matches(origin, actual) for actual in served_by for origin in origins)


def _matches(origin: str, actual: str) -> bool:
    allowed, running = _PACKAGE.fullmatch(origin), _PACKAGE.fullmatch(actual)
    if not (allowed and running):
        return actual in (origin, masking.url(origin))  # a server's URL is known only in its masked form
    same_version = allowed[3] is None or unquote(allowed[3]) == unquote(running[3] or "")
    return same_version and _package(allowed) == _package(running)


def _package(url: re.Match[str]) -> tuple[str, str]:
    """Return the ecosystem and the normalised name in a package URL."""
    kind, name = url[1], unquote(url[2])
    return kind, re.sub(r"[-_.]+", "-", name).lower() if kind == "pypi" else name  # PEP 503
