"""Finding the key for a signature, among those that the user trusts for its provider."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING

from etdi.core import jsontext
from etdi.core.config.signing import Trust
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.signing import pins
from etdi.features.signing.signature import Signature
from etdi.net.cache import FetchCache, Unavailable, download
from etdi.net.keys import KEYS_IN_A_SET, PublicKey, read_set
from etdi.store.home import Home

if TYPE_CHECKING:
    from etdi.features.signing.certificates import Authorities

REVOKED = Denial(Code.KEY_REVOKED, "The key that signed this tool has been revoked.")


class Keyring:
    def __init__(self, home: Home, answers: FetchCache) -> None:
        self._home, self._answers = home, answers
        self._pins: dict[str, dict[str, pins.TrustedKey]] = {}
        self._authorities: Authorities | None = None

    def reload(self) -> None:
        self._pins = pins.read(self._home.database)

    def trusts(self, provider: str, trust: Trust) -> bool:
        """A provider whose keys are all revoked still counts, or its tools would pass as merely unsigned."""
        return provider in self._pins or provider in trust.providers

    def is_revoked(self, signature: Signature, trust: Trust) -> bool:
        """Whether the user has revoked its key. Nothing is fetched."""
        pin = self._pin(signature, trust)
        return bool(pin and pin.revoked)

    def _pin(self, signature: Signature, trust: Trust) -> pins.TrustedKey | None:
        pinned = self._pins.get(signature.provider, {})
        return pinned.get(signature.kid) or (
            pinned.get(pins.EVERY_KEY) if signature.provider in trust.providers else None
        )

    def key(self, signature: Signature, trust: Trust) -> PublicKey:
        """Raises `ValueError` where the signature is at fault."""
        kid, sources = signature.kid, trust.providers.get(signature.provider)
        if pin := self._pin(signature, trust):
            if pin.revoked:
                raise Denied(REVOKED)
            return pin.key
        if sources and sources.roots and signature.certificates:
            if self._authorities is None:
                from etdi.features.signing.certificates import Authorities

                self._authorities = Authorities(self._home, self._answers)
            return self._authorities.key(signature, sources.roots, trust)
        if sources and sources.jwks_url and (key := self._published(sources.jwks_url, kid, trust)):
            return key
        raise ValueError("its key is not one that the user trusts for that provider")

    def _published(self, url: str, kid: str, trust: Trust) -> PublicKey | None:
        for early in (False, True):  # an unknown kid may be a key that was rotated in a moment ago
            published = self._answers.get(
                f"keys {url}",
                "the provider's key set (JWKS)",
                lambda: _fetch_keys(url),
                trust.refresh_seconds,
                trust.grace_seconds,
                early=early,
            )
            usable, faults = _by_kid(published)
            if kid in usable:
                return usable[kid]
        if kid in faults:
            raise ValueError(f"its key in the provider's key set cannot be used ({faults[kid]})")
        return None


def _fetch_keys(url: str) -> str:
    try:
        members = json.loads(download(url))["keys"]
    except (ValueError, LookupError, TypeError, RecursionError):
        members = None
    if not isinstance(members, list) or len(members) > KEYS_IN_A_SET:
        raise Unavailable(f"the answer is not a JWKS of at most {KEYS_IN_A_SET} keys")
    usable, others = read_set(members)
    return jsontext.compact({"keys": [key.jwk for key in usable], "faults": dict(others)})


@lru_cache(maxsize=32)
def _by_kid(published: str) -> tuple[dict[str, PublicKey], dict[str, str]]:
    stored = json.loads(published)
    return {key.kid: key for key in map(PublicKey.from_jwk, stored["keys"])}, stored["faults"]
