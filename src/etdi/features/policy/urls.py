"""Finds every address that a URL may mean to a server. What parsers disagree about is refused. No I/O."""

import ipaddress
import re
import socket
from urllib.parse import quote, unquote, urlsplit

from etdi.features.policy.reads import UNRESERVED
from etdi.features.policy.request import Entity, Uid
from etdi.features.policy.values import Extension
from etdi.store.paths import DEPTH

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21, "ssh": 22}
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_AUTHORITY = re.compile(r"(?:[^@\\\s\[\]]*@)?(?:\[[0-9a-fA-F:.]+\]|[^@\\\s\[\]:]+)(?::[0-9]*)?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,126}")
_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_UNCLEAR = "an address is malformed, or could be read in two ways"


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def host(text: str) -> str:
    """Normalise a host to lower-case ASCII with no final dot, or to an IP address's usual form. Raises `ValueError`."""
    try:
        if ":" in text:
            address = ipaddress.IPv6Address(text.strip("[]"))
            return str(address.ipv4_mapped or address)
        name = unquote(text, errors="strict")
        if not name.isascii():
            import idna

            # IDNA 2003 and 2008 send some names, such as those with ß, to different hosts.
            ascii_name = idna.encode(name, uts46=True)
            if ascii_name != name.encode("idna").lower():
                raise ValueError
            name = ascii_name.decode()
        name = name.lower().removesuffix(".")
        if not _NAME.fullmatch(name):
            raise ValueError
        return socket.inet_ntoa(socket.inet_aton(name)) if _NUMBER.fullmatch(name) else name
    except (ValueError, OSError):
        raise ValueError(_UNCLEAR) from None


def readings(text: str) -> list[Entity]:
    """Return each address that a URL may mean, the plainest first. Raises `ValueError`, which quotes none of it."""
    try:
        parts = urlsplit(text)
        port = _PORTS.get(parts.scheme, 0) if parts.port is None else parts.port
    except ValueError:
        raise ValueError(_UNCLEAR) from None
    if not (is_url(text) and text.isprintable() and _AUTHORITY.fullmatch(parts.netloc)):
        raise ValueError(_UNCLEAR)
    name = host(parts.hostname or "")
    origin = f"{parts.scheme}://{f'[{name}]' if ':' in name else name}"
    origin += "" if port == _PORTS.get(parts.scheme, 0) else f":{port}"
    attrs = {"scheme": parts.scheme, "host": name, "port": port, "query": unquote(parts.query)}
    owners = [Uid("Host", name)]
    if ":" in name or _NUMBER.fullmatch(name):
        attrs["ip"] = Extension("ip", name)
    else:
        labels = name.split(".")
        owners += [Uid("Domain", ".".join(labels[start:])) for start in range(len(labels))]
    entities = []
    for steps in _paths(parts.path.rstrip()):
        *folders, url = ("/".join([origin, *steps[:count]]) for count in range(len(steps) + 1))
        parents = (*(Uid("Url", folder) for folder in folders), *owners)
        entities.append(Entity(Uid("Url", url), {**attrs, "path": "/" + "/".join(steps)}, parents))
    return entities


def _paths(path: str) -> list[tuple[str, ...]]:
    """Split a path as RFC 3986 does, and as servers do that decode first, take `\\` for `/`, or drop `;parameters`."""
    spellings = [UNRESERVED.sub(lambda match: unquote(match[0]), path)]
    for respell in (unquote, lambda path: path.replace("\\", "/"), lambda path: re.sub(r";[^/]*", "", path)):
        spellings += [other for path in spellings if (other := respell(path)) != path]
    found = [_resolve(steps) for path in spellings for steps in (path.split("/"), re.split("/+", path))]
    return list(dict.fromkeys(found))


def _resolve(steps: list[str]) -> tuple[str, ...]:
    """Apply `.` and `..`, and give each remaining step one encoding."""
    if len(steps) > DEPTH:
        raise ValueError(f"an address is more than {DEPTH} folders deep")
    kept: list[str] = []
    for step in steps:
        if step == "..":
            del kept[-1:]
        elif step != ".":
            kept.append(step)
    return tuple(
        quote(unquote(step, errors="surrogateescape"), "!$&'()*+,;=:@", errors="surrogateescape")
        for step in kept
        if step
    )
