"""What anomaly detection keeps of a call's arguments: a size and hashes, never a value."""

import hashlib
import re
from itertools import islice
from typing import Any

_VALUES = 256  # looked at in one call, so that a large call costs little more than a small one
_CHARACTERS = 2048  # searched for destinations in one call
_KINDS = 16  # of arguments, and of destinations
_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}
# The host of a URL, or the domain of a mail address.
_DESTINATION = re.compile(
    r"://(?:[^\s/?#@\\]{0,256}@)?(\[[^\]\s]{1,64}\]|[\w.%-]{1,255})|@([\w-]{1,63}\.[\w.-]{1,255})"
)


def _hash(text: str) -> str:
    return hashlib.blake2s(text.encode(errors="replace"), digest_size=8).hexdigest()


def describe(arguments: Any) -> tuple[tuple[str, ...], int, tuple[str, ...]]:
    """Return a hash of each argument's name and type, about how many bytes there are, and hashes of destinations."""
    members = arguments if isinstance(arguments, dict) else {"": arguments}
    top = list(islice(members.items(), _VALUES))
    shape = [_hash(f"{key[:64]}:{_TYPES.get(type(value))}") for key, value in top[:_KINDS]] or [""]
    size, budget, values = len(members), _CHARACTERS, [value for _, value in top]
    destinations: dict[str, None] = {}
    for value in values:  # grows as it is read, breadth first
        if isinstance(value, str):
            size += len(value)
            if budget > 0 and ("://" in (text := value[:budget]) or "@" in text):
                budget -= len(text)
                for host, domain in _DESTINATION.findall(text)[:_KINDS]:
                    destinations[_hash((host or domain).lower().rstrip("."))] = None
        elif isinstance(value, dict | list):
            size += 4 * len(value)
            values += islice(value.values() if isinstance(value, dict) else value, max(_VALUES - len(values), 0))
    return tuple(shape), size, tuple(destinations)[:_KINDS]
