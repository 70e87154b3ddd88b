"""Who may do what in the console. Nothing here does I/O."""

import secrets
import threading
from collections.abc import Collection, Mapping
from enum import StrEnum

from msgspec import Struct, field

from etdi.core.config.console import Oidc
from etdi.core.errors import Refused
from etdi.core.jsontext import Object

SESSIONS_EACH = 20  # a user's oldest session ends when there are more


class Right(StrEnum):
    VIEW = "view"
    REVIEW = "review"
    APPROVE = "approve"


class ConsoleUser(Struct, frozen=True):
    name: str  # for the audit log
    rights: frozenset[Right]
    roles: tuple[str, ...] | None = None  # None for the machine's own user, whose roles are in `etdi.toml`
    expires: float = float("inf")

    @classmethod
    def from_claims(cls, claims: Object, settings: Oidc) -> "ConsoleUser":
        """`claims` are those of a verified ID token."""
        name, listed = _claim(claims, settings.user_claim), _claim(claims, settings.roles_claim)
        if not (isinstance(name, str) and name):
            raise Refused(f"the ID token has no `{settings.user_claim}` claim to name you by")
        roles = tuple(role for role in (listed if isinstance(listed, list) else [listed]) if isinstance(role, str))
        rights = {right for right in Right if set(getattr(settings.roles, right)) & set(roles)}
        if not rights:
            raise Refused(f"the ID token's `{settings.roles_claim}` claim holds no role that may use this console")
        return cls(name, frozenset({Right.VIEW, *rights}), roles, claims["exp"])


def _claim(claims: Object, name: str) -> object:
    """A name with dots is a claim of its own, as Auth0's are, or else a path, as Keycloak's are."""
    step, _, rest = name.partition(".")
    if name not in claims and isinstance(claims.get(step), dict):
        return _claim(claims[step], rest)
    return claims.get(name)


class SignInLink:
    """The sign-in of the machine's own user: whoever can read the console's output."""

    def __init__(self, user: str) -> None:
        self._person = ConsoleUser(user, frozenset(Right))
        self.token = secrets.token_urlsafe()
        # Other processes can read a browser's command line, so the token that is given there works only once.
        self.single_token = secrets.token_urlsafe()
        self._spent = threading.Lock()

    def redeem(self, token: str) -> ConsoleUser | None:
        first_use = same_secret(token, self.single_token) and self._spent.acquire(blocking=False)
        return self._person if first_use or same_secret(token, self.token) else None


class ConsoleSession(Struct, frozen=True):
    """A browser sends a cookie to every port of a host, so the cookie only lets its holder look.

    Acting takes the `key` too. No page holds it: the browser keeps it in the storage of this one origin.
    """

    person: ConsoleUser
    cookie: str = field(default_factory=secrets.token_urlsafe)
    key: str = field(default_factory=secrets.token_urlsafe)


class ConsoleSessions:
    """In memory, so that stopping the console signs everyone out."""

    def __init__(self) -> None:
        self._open: dict[str, ConsoleSession] = {}
        self._lock = threading.Lock()

    def start(self, person: ConsoleUser, now: float) -> ConsoleSession:
        session = ConsoleSession(person)
        with self._lock:
            live = [old for old in (*self._open.values(), session) if old.person.expires > now]
            surplus = [old for old in live if old.person.name == person.name][:-SESSIONS_EACH]
            self._open = {kept.cookie: kept for kept in live if kept not in surplus}
        return session

    def find(self, cookie: str, now: float) -> ConsoleSession | None:
        session = self._open.get(cookie)
        return session if session and session.person.expires > now else None

    def end(self, session: ConsoleSession) -> None:
        with self._lock:
            self._open.pop(session.cookie, None)


class Barred(Exception):
    """The request gets no further. `text` is in English, and has a translation."""

    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


def admit(
    method: str,
    headers: Mapping[str, str],
    origins: Collection[str],
    session: ConsoleSession | None,
    right: Right | None,
) -> None:
    """Every request passes these checks. `right` is None for what needs no sign-in."""
    # 1. DNS rebinding makes another site's page same-origin, but under that site's name.
    if headers.get("host") not in [origin.partition("://")[2] for origin in origins]:
        raise Barred(403, "The console does not answer under this host name.")
    # 2. Browsers name the origin of everything but a plain GET.
    reading = method in ("GET", "HEAD")
    if headers.get("origin") not in origins and ("origin" in headers or not reading):
        raise Barred(403, "The request came from another site.")
    if right is None:
        return
    # 3
    if session is None:
        raise Barred(401, "You are not signed in.")
    # 4
    if not reading and not same_secret(headers.get("x-etdi-key", ""), session.key):
        raise Barred(403, "This browser lacks the key of its sign-in. Sign in again.")
    # 5
    if right not in session.person.rights:
        raise Barred(403, "Your roles do not allow this.")


def same_secret(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
