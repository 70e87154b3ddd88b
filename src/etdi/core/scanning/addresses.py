"""Finding the links, hosts and mail addresses that an unescaped text names."""

import re

from etdi.core.scanning.budget import ADDRESSES, STEPS, Budget

_LINK = re.compile(
    rb"""(https?://(?:
        [^\0-\x20"'<>`\\|()\[\]\xc2\xe2\xe3\xef]++
        | \([^\0-\x20"<>()]{0,256}+\) | \[[^\0-\x20"<>\[\]]{0,256}+\]  # brackets count only in pairs
        | '(?=\w)
        | \xe3(?!\x80) | \xe2(?!\x80) | \xef(?![\xbb\xbc])  # punctuation outside ASCII ends a link
    ){1,256}+)""",
    re.VERBOSE,
)
_LONGEST_LINK = 8192
_HOST_OF_AUTHORITY = re.compile(r"(?:[^?#@]*+@)*+(?:\[([0-9a-fA-F:.]{2,45})\]|([\w.-]{1,253}+)(?![\w.-]))")

# Outside a link or a mail address, only its ending tells a host from a file or an attribute in a program.
_ENDINGS = (
    "com|org|net|edu|gov|io|ai|dev|app|co|me|xyz|top|site|online|cloud|tech|biz|info|example|invalid|internal|onion"
    "|au|br|ca|ch|cn|de|es|eu|fr|gg|it|jp|kr|ly|nl|ru|se|tk|tv|uk|us"
)
_HOST_ENDING = re.compile(rb"\.(?=\w[\w.])(?:%b|\d{1,3}\.\d{1,3}\.\d{1,3})(?![\w(-]|\.\w)" % _ENDINGS.encode())
_MAIL_DOMAIN = re.compile(rb"@((?:[A-Za-z0-9-]{1,63}+\.){1,8}[A-Za-z]{2,24}+)(?![\w-])")
# These read backwards.
_HOST_START = re.compile(rb"[A-Za-z0-9][A-Za-z0-9-]*+(?:\.[A-Za-z0-9-]++)*+(?!_)")
_MAILBOX = re.compile(rb"[\w.+%-]++")
_USER_OF_URL = re.compile(rb"""[^\s"/]*+//:""")


def split_at_links(text: bytes, budget: Budget) -> tuple[frozenset[str], bytes]:
    """Return the HTTP links as they are written, and the text around them.

    Where the text leaves it open, both readings count: with and without closing punctuation, and `&amp;` or `&`.
    """
    pieces = _LINK.split(text, maxsplit=STEPS)
    budget.spend(len(pieces) // 2 + 1)
    found: dict[str, None] = {}
    for written in budget.first(list(dict.fromkeys(pieces[1::2])), ADDRESSES):
        if len(written) <= _LONGEST_LINK:
            link = written.decode(errors="replace")
            found[link] = found[link.rstrip(".,;:!?*")] = found[link.replace("&amp;", "&")] = None
    return frozenset(budget.first(list(found), ADDRESSES)), b" ".join(pieces[::2])


def mail_addresses(text: bytes, budget: Budget) -> frozenset[str]:
    """Return the mail addresses, in lower case."""
    found: dict[str, None] = {}
    for domain in budget.each(_MAIL_DOMAIN.finditer(text) if b"@" in text else ()):
        before = _backwards(text, domain.start(), 128)
        # In `scheme://user:password@host`, what looks like a mailbox is a secret.
        if (mailbox := _MAILBOX.match(before)) and not _USER_OF_URL.match(before):
            found[(mailbox[0][::-1] + domain[0]).decode().lower()] = None
    return frozenset(budget.first(list(found), ADDRESSES))


def hosts(text: bytes, links: frozenset[str], mail_addresses: frozenset[str], budget: Budget) -> frozenset[str]:
    """Return the hosts of the links and mail addresses, and those that stand alone, in lower case."""
    authorities = {link.split("/", 3)[2] for link in links}
    found = {(host[1] or host[2]).rstrip(".") for host in map(_HOST_OF_AUTHORITY.match, authorities) if host}
    found.update(address.partition("@")[2] for address in mail_addresses)
    for ending in budget.each(_HOST_ENDING.finditer(text)):
        if start := _HOST_START.match(_backwards(text, ending.start(), 253)):
            found.add((start[0][::-1] + ending[0]).decode())
    return frozenset(budget.first(sorted({host.lower() for host in found if host}), ADDRESSES))


def _backwards(text: bytes, end: int, size: int) -> bytes:
    return text[max(end - size, 0) : end][::-1]
