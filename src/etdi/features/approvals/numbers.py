"""JSON whose numbers keep their spelling.

A server gets a call's bytes, and may read more digits from them than a float holds. So an approver is shown each
number as it was written, and an approval does not cover another number that rounds to the same float.
"""

import json
from decimal import Context, Decimal
from typing import Any

from etdi.core import jsontext
from etdi.core.operations import Operation


class Number(float):
    """A number that Python would write differently from `text`."""

    text: str

    def __new__(cls, text: str) -> "Number":
        number = super().__new__(cls, text)
        number.text = text
        return number


def loads(text: str | bytes) -> Any:
    """Read JSON that is known to be valid."""
    return json.loads(
        text,
        parse_float=lambda number: float(number) if repr(float(number)) == number else Number(number),
        parse_int=lambda number: Number(number) if number == "-0" else int(number),
    )


def dumps(value: Any, *, indent: int | None = None, ensure_ascii: bool = False) -> str:
    """Write JSON as `json.dumps` does, which has no way to write a number from its text."""
    if isinstance(value, Number):
        return value.text
    if not (value and isinstance(value, dict | list | tuple)):
        return json.dumps(value, ensure_ascii=ensure_ascii)
    is_object, members = isinstance(value, dict), []
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        label = f"{json.dumps(key, ensure_ascii=ensure_ascii)}: " if is_object else ""
        members.append(label + dumps(inner, indent=indent, ensure_ascii=ensure_ascii))
    if indent is None:
        body = ", ".join(members)
    else:
        body = ("\n" + ",\n".join(members)).replace("\n", "\n" + " " * indent) + "\n"
    return f"{{{body}}}" if is_object else f"[{body}]"


def arguments(call: Operation) -> Any:
    """The arguments of a call, with their numbers as the host wrote them."""
    return Operation.of(loads(call.line)["params"]).arguments if call.line else call.arguments


def digest(call: Operation) -> str:
    """A digest of a call's arguments that also covers the digits that a float drops."""
    exact = Operation.of(json.loads(call.line, parse_float=_float_or_text)["params"]) if call.line else call
    return call.digest if exact.digest == call.digest else jsontext.digest([call.digest, exact.digest])


def _float_or_text(number: str) -> float | str:
    """The float, or the text if the float stands for another value."""
    written = Decimal(number, Context(traps=[]))  # an exponent beyond its range gives NaN, which equals nothing
    return float(number) if written == Decimal(repr(float(number))) else number
