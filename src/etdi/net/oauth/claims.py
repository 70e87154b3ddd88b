"""What a token's claims must say, once it is known who wrote them."""

import math
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from etdi.core.errors import Refused
from etdi.core.jsontext import Object

HOUR = 3600.0
_SKEW_SECONDS = 60  # the provider's clock may be ahead. An expiry gets no such grace.


class BadToken(Refused):
    """The token is at fault. The message quotes none of it, and suits a `WWW-Authenticate` header."""


class Expected(Struct, frozen=True):
    issuer: str
    audience: str
    max_lifetime: float = HOUR
    setting: str = "max_token_seconds"  # the key that raises `max_lifetime`


def check(claims: Object, expected: Expected, now: float) -> None:
    audience, expires = claims.get("aud"), claims.get("exp")
    if claims.get("iss") != expected.issuer:
        raise BadToken("the token is from another issuer")
    if expected.audience not in (audience if isinstance(audience, list) else [audience]):
        raise BadToken("the token was issued for another audience")
    if "cnf" in claims:
        raise BadToken("the token is bound to a key, and etdi takes only bearer tokens")
    if expires is None:
        raise BadToken("the token has no expiry")
    issued = _time(claims.get("iat", now))
    if _time(expires) <= now:
        raise BadToken("the token has expired")
    if max(issued, _time(claims.get("nbf", now))) > now + _SKEW_SECONDS:
        raise BadToken("the token is not valid yet")
    # Some providers read the clock once for each claim.
    if expires - issued > expected.max_lifetime + 1:
        raise BadToken(f"the token lives over {expected.max_lifetime:.0f} seconds; {expected.setting} raises the limit")


def check_tool(claims: Object, subject: str, permissions: Iterable[str]) -> None:
    """Introspection gives a client's own token no `sub`, only the `client_id` that RFC 9068 would put there."""
    if claims.get("sub", claims.get("client_id")) != subject:
        raise BadToken("the token was issued for another subject")
    if not scopes(claims).issuperset(permissions):
        raise BadToken("the token's scopes do not cover the tool's signed permissions")


def scopes(claims: Object) -> frozenset[str]:
    """RFC 9068 has `scope`. Okta and Entra write `scp`, as a list and as a string."""
    granted = claims.get("scope", claims.get("scp"))
    names = granted.split() if isinstance(granted, str) else granted if isinstance(granted, list) else []
    return frozenset(name for name in names if isinstance(name, str))


def _time(value: Any) -> float:
    if type(value) not in (int, float) or not -math.inf < value < 2**53:
        raise BadToken("a time in the token is not a number of seconds")
    return float(max(value, 0))
