"""What a call's arguments and a result hold."""

from dataclasses import dataclass
from typing import Any

from etdi.core import jsontext
from etdi.core.scanning import addresses, media, search
from etdi.core.scanning.budget import CREDENTIALS, TEXT_BYTES, Budget
from etdi.core.scanning.credential import Credential, Sighting
from etdi.core.scanning.escapes import unescape
from etdi.core.scanning.invisible import has_invisible_text
from etdi.core.scanning.known import KnownSecrets


@dataclass(frozen=True, slots=True)
class ArgumentScan:
    """The credentials in a call's arguments. Unless `is_complete`, there may be more."""

    credentials: tuple[Credential, ...]
    is_complete: bool


@dataclass(frozen=True, slots=True)
class ResultScan:
    """What a result holds. Unless `is_complete`, there may be more of each."""

    credentials: tuple[Credential, ...]
    links: frozenset[str]  # a link can hold a secret, so store only digests
    hosts: frozenset[str]
    mail_addresses: frozenset[str]
    has_invisible_text: bool
    is_complete: bool


def read_arguments(arguments: Any, known: KnownSecrets | None = None) -> ArgumentScan:
    """Find the credentials in a JSON value, by shape and by known value."""
    budget = Budget()
    text = jsontext.quick(arguments)
    if len(text) > TEXT_BYTES:
        budget.is_complete = False
    found = search.sightings(unescape(text[:TEXT_BYTES]), [known] if known else [], budget)
    return ArgumentScan(_distinct(found, budget), budget.is_complete)


def read_result(body: bytes) -> ResultScan:
    """Read the JSON text of a result. Credentials are found by shape. Text that is not JSON is read all the same."""
    budget = Budget()
    written = media.without_media(body, budget).text
    text = unescape(written)
    credentials = _distinct(search.sightings(text, [], budget), budget)
    links, around_links = addresses.split_at_links(text, budget)
    mail_addresses = addresses.mail_addresses(text, budget)
    hosts = addresses.hosts(around_links, links, mail_addresses, budget)
    is_hiding = has_invisible_text(text, budget)
    if is_hiding:  # but an escape that is spelt out inside a string, as in source code, is there for all to see
        is_hiding = has_invisible_text(unescape(written.replace(b"\\\\", b" ")), budget)
    return ResultScan(credentials, links, hosts, mail_addresses, is_hiding, budget.is_complete)


def _distinct(found: list[Sighting], budget: Budget) -> tuple[Credential, ...]:
    by_value: dict[bytes, Credential] = {}
    for sighting in found:
        by_value.setdefault(sighting.credential.value, sighting.credential)
    return tuple(budget.first(list(by_value.values()), CREDENTIALS))
