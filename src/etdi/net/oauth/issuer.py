"""Verifying the access tokens or ID tokens of one identity provider."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, OKPKey, RSAKey, import_key

from etdi.core import jsontext
from etdi.core.jsontext import Object
from etdi.net.cache import FetchCache, Unavailable
from etdi.net.oauth import endpoints
from etdi.net.oauth.claims import HOUR, BadToken, Expected, check
from etdi.net.oauth.endpoints import ProviderError

__all__ = ["BadToken", "Issuer", "ProviderError"]

_ProviderKey = RSAKey | ECKey | OKPKey

TOKEN_BYTES = 32_768
CACHED_TOKENS = 10_000
KEYS_SECONDS = 300.0  # how long a key that the provider has withdrawn may still be believed
VERDICT_SECONDS = 30.0  # the same for a token that it has revoked, under introspection
RETRY_SECONDS = 5.0  # between fetches, so that a flood of unknown keys does not reach the provider
STALL_SECONDS = 3.0  # a provider that took this long to fail is left alone for `RETRY_SECONDS`

# RFC 9068 demands the first two. Many providers write the plain type, or none.
_ACCESS_TYPES = ("at+jwt", "application/at+jwt")
_PLAIN_TYPES = ("jwt", "application/jwt")
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["Ed25519", "EdDSA"]
_REGISTRY = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
_REGISTRY.max_header_length = TOKEN_BYTES


class Issuer:
    """Verifies the tokens that one identity provider issues for one audience. Threads may share one.

    For an ID token, `audience` is the client's id, and the caller checks `nonce`.

    With `introspection`, a client's id and secret, the provider is asked about every token. Otherwise a token
    is a JWT, signed by one of the provider's published keys. `setting` names the key behind `max_lifetime`.
    With `require_at_jwt`, a JWT must say that it is an access token, so that no ID token passes for one.
    """

    def __init__(
        self,
        issuer: str,
        audience: str,
        *,
        jwks_url: str | None = None,
        introspection: tuple[str, str] | None = None,
        max_lifetime: float = HOUR,
        setting: str = "max_token_seconds",
        ca_file: Path | None = None,
        require_at_jwt: bool = False,
    ) -> None:
        self._types = _ACCESS_TYPES if require_at_jwt else _ACCESS_TYPES + _PLAIN_TYPES
        self._last_stall = (-math.inf, "")  # when introspection last failed slowly, and why
        self._expected = Expected(issuer, audience, max_lifetime, setting)
        self._jwks_url, self._client, self._ca_file = jwks_url, introspection, ca_file
        self._downloads = FetchCache(retry_seconds=RETRY_SECONDS)
        self._lock = threading.Lock()
        self._verified: dict[bytes, tuple[float, Object]] = {}  # by a token's hash: until when, and its claims

    def metadata(self) -> Object:
        """Return the provider's description of its endpoints. Raises `ProviderError`."""
        text = self._download("metadata", lambda: endpoints.discover(self._expected.issuer, self._ca_file), HOUR)
        return dict(json.loads(text))

    def cached(self, token: str) -> Object | None:
        """Return the claims of a token that was verified a moment ago, or None if `verify` must decide.

        It never waits, so an event loop may call it. Raises `BadToken` if the token has expired since.
        """
        until, claims = self._verified.get(_digest(token), (0.0, {}))
        if time.monotonic() >= until:
            return None
        return self._checked(claims)

    def verify(self, token: str) -> Object:
        """Return the token's claims, which must not be changed. Raises `BadToken` or `ProviderError`."""
        if len(token) > TOKEN_BYTES or not (token and token.isascii()):
            raise BadToken(f"the token is empty, malformed, or longer than {TOKEN_BYTES} bytes")
        if claims := self.cached(token):
            return claims
        until = time.monotonic() + VERDICT_SECONDS
        claims = self._checked(self._introspect(token, self._client) if self._client else self._decode(token))
        with self._lock:
            if len(self._verified) >= CACHED_TOKENS:
                del self._verified[next(iter(self._verified))]
            self._verified[_digest(token)] = until, claims
        return claims

    def _checked(self, claims: Object) -> Object:
        check(claims, self._expected, time.time())
        return claims

    def _introspect(self, token: str, client: tuple[str, str]) -> Object:
        """Ask the provider for the token's claims (RFC 7662)."""
        url, form = self.metadata().get("introspection_endpoint"), {"token": token, "token_type_hint": "access_token"}
        started = time.monotonic()
        if started - self._last_stall[0] < RETRY_SECONDS:  # or each queued token would wait for a timeout in turn
            raise ProviderError(self._last_stall[1])
        try:
            answer = endpoints.request(
                "introspection endpoint", url, form, endpoints.basic_authorization(*client), self._ca_file
            )
        except ProviderError as error:
            if time.monotonic() - started >= STALL_SECONDS:
                self._last_stall = time.monotonic(), str(error)
            raise
        if answer.get("active") is not True:
            raise BadToken("the token has expired, was revoked, or is unknown to the identity provider")
        if str(answer.get("token_type", "bearer")).lower() not in ("bearer", "access_token"):
            raise BadToken("the token is not an access token")
        return {"iss": self._expected.issuer, **answer}  # RFC 7662 lets the issuer leave out its own name

    def _decode(self, token: str) -> Object:
        """Return the claims of a JWT that one of the provider's keys has signed."""
        try:
            signed = jws.extract_compact(token.encode(), registry=_REGISTRY)
            kid, claims = signed.headers().get("kid"), jsontext.parse(signed.payload)
        except (JoseError, ValueError, TypeError, AttributeError, RecursionError):
            raise BadToken("the token is not a signed JWT") from None
        if not isinstance(claims, dict):
            raise BadToken("the token is not a signed JWT")
        if str(signed.headers().get("typ", "jwt")).lower() not in self._types:
            raise BadToken("the token's typ header is not that of an access token")
        # A foreign or stale token is refused without troubling the provider.
        self._checked(claims)
        for age in (KEYS_SECONDS, RETRY_SECONDS):  # the second round finds a key that was rotated in a moment ago
            published = _read_keys(self._download("key set", self._fetch_keys, age))
            keys = [key for key in published if kid in (None, key.kid)]
            if any(_signs(key, signed) for key in keys):
                return claims
        raise BadToken("the token is not signed by a key of the identity provider")

    def _download(self, name: str, fetch: Callable[[], Object], max_age: float) -> str:
        """Return a document of the provider's as JSON text. There is no grace period for one that is too old."""
        try:
            return self._downloads.get(name, name, lambda: json.dumps(fetch()), every=max_age, grace=0)
        except Unavailable as error:
            raise ProviderError(error.reason) from None

    def _fetch_keys(self) -> Object:
        url = self._jwks_url or self.metadata().get("jwks_uri")
        return endpoints.request("key set", url, ca_file=self._ca_file)


@lru_cache(maxsize=32)
def _read_keys(key_set: str) -> list[_ProviderKey]:
    listed = json.loads(key_set).get("keys")
    return [key for key in map(_public_key, listed if isinstance(listed, list) else []) if key]


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _public_key(jwk: Any) -> _ProviderKey | None:
    """Import one key, or return None: RFC 7517 has a reader skip the keys that it cannot use."""
    with suppress(JoseError, ValueError, TypeError, KeyError):
        key = import_key(jwk)
        if isinstance(key, ECKey | OKPKey) or (isinstance(key, RSAKey) and key.public_key.key_size >= 2048):
            return key
    return None


def _signs(key: _ProviderKey, signed: jws.CompactSignature) -> bool:
    try:
        return jws.validate_compact(signed, key, registry=_REGISTRY)
    except (JoseError, ValueError, TypeError):
        return False
