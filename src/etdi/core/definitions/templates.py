"""Which resource templates (RFC 6570) a URI may have come from."""

import re

_EXPRESSION = re.compile(r"\{[^{}]*\}")


def may_expand_to(template: str, uri: str) -> bool:
    """Whether `uri` has the template's literal parts in order. Servers differ on what an expression can match."""
    first, *rest = _EXPRESSION.split(template.casefold())
    uri = uri.strip().casefold()
    if not rest:
        return uri == first
    if not uri.startswith(first):
        return False
    place = len(first)
    for literal in rest[:-1]:
        if (place := uri.find(literal, place)) < 0:
            return False
        place += len(literal)
    return uri[place:].endswith(rest[-1])
