"""Converts JSON to Cedar's values, and keeps only what policies read. No I/O.

Cedar has no fractions, nulls or integers past 64 bits, and it reads three keys as escapes for entities and
functions. Leaving such a value out would let it pass a `forbid` that is guarded by `has`. So a stand-in takes
its place, which is harmless until a policy evaluates it.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from etdi.core.jsontext import Object
from etdi.core.limits import MIB
from etdi.core.verdict import Code, Denial, Denied

# The attributes that policies read: True for all of a value, and an empty table for only its presence.
Reads = dict[str, "Reads"] | Literal[True]
Steps = tuple[str, ...]

DEPTH = 32
CHARACTERS = 4 * MIB
_VALUE_COST = 64  # Cedar spends about as long on one value as on this many characters
_ESCAPES = frozenset({"__entity", "__extn", "__expr"})
SURROGATE = re.compile("[\ud800-\udfff]")


class Extension:
    """A value such as `datetime("...")`. Only etdi makes one: no JSON decodes to it."""

    def __init__(self, function: str, text: str) -> None:
        self.function, self.text = function, text


cedar_json = msgspec.json.Encoder(enc_hook=lambda value: {"__extn": {"fn": value.function, "arg": value.text}}).encode


def plain(value: Any) -> Any:
    """Convert to built-in values, with an extension value as its text."""
    return msgspec.to_builtins(value, enc_hook=lambda extension: extension.text)


def tree(whole: Iterable[Steps], present: Iterable[Steps]) -> dict[str, Reads]:
    """Merge the attributes that are read whole, and those that are only tested with `has`, into one `Reads`."""
    root: dict[str, Reads] = {}
    for steps, is_whole in [*((steps, False) for steps in present), *((steps, True) for steps in whole)]:
        node: Reads = root
        for number, step in enumerate(steps, 1):
            if node is True:
                break
            if is_whole and number == len(steps):
                node[step] = True
            node = node.setdefault(step, {})
    return root


def below(reads: Reads, key: str) -> Reads:
    """Return what is read of one attribute."""
    return True if reads is True else reads.get(key, {})


def select(record: Object, reads: Reads) -> Object:
    """Return the part of one of etdi's own records that policies read. Each value costs Cedar time."""
    if reads is True:
        return record
    return {key: record[key] for key in reads if key in record}


def member(record: Object, key: str) -> bool:
    """Say whether an argument is there. Raises `Denied` if another name differs from `key` only in case.

    Go's and .NET's parsers would take `Path` for `path`, unseen by policy.
    """
    folded = key.casefold()
    if any(other != key and other.casefold() == folded for other in record):
        reason = "An argument's name differs only in case from one that the policy reads. Use the exact name."
        raise Denied(Denial(Code.ARGUMENTS_INVALID, reason))
    return key in record


class ArgumentConverter:
    """Converts one call's arguments. What Cedar cannot represent, or what exceeds the budget, becomes `stand_in`."""

    def __init__(self, stand_in: Any) -> None:
        self._stand_in = stand_in
        self._left = CHARACTERS
        self.cut_short = False  # whether the stand-in took the place of a value that Cedar can represent

    def convert(self, value: Any, reads: Reads, depth: int = 0) -> Any:
        if reads is not True:
            if not isinstance(value, dict):
                return True  # any attribute of it is an error, whatever it is
            if not _ESCAPES.isdisjoint(reads):
                return self._stand_in
            return {
                key: self.convert(value[key], inner, depth + 1) for key, inner in reads.items() if member(value, key)
            }
        cost = _VALUE_COST + (len(value) if isinstance(value, str) else 0)
        if isinstance(value, list | dict):
            cost += _VALUE_COST * len(value) + (sum(map(len, value)) if isinstance(value, dict) else 0)
        if cost > self._left or depth > DEPTH:
            self.cut_short = True
            return self._stand_in
        self._left -= cost
        if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
            return int(value)  # JSON does not tell 100.0 from 100
        if isinstance(value, str) and (value.isascii() or not SURROGATE.search(value)):
            return value
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return value
        if isinstance(value, list):
            return [self.convert(item, True, depth + 1) for item in value]
        if isinstance(value, dict) and _ESCAPES.isdisjoint(value) and not any(map(SURROGATE.search, value)):
            return {key: self.convert(item, True, depth + 1) for key, item in value.items()}
        return self._stand_in
