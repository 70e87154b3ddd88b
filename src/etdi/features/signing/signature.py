"""Reads and writes the compact JWS in a tool's `_meta`.

Each `ValueError` from here names a cause and quotes none of the token, since the cause is shown to the model.
"""

import base64
import re
from collections.abc import Sequence
from functools import cached_property

import msgspec
from joserfc.util import urlsafe_b64encode
from msgspec import Struct

from etdi.core import jsontext
from etdi.core.jsontext import Object
from etdi.features.signing.claims import Claims
from etdi.net.jws import sign_compact
from etdi.net.keys import ALGORITHMS, PublicKey, SigningKey

TYPE = "etdi-tool+jwt"
LONGEST = 65_536
LONGEST_CHAIN = 8

_COMPACT = re.compile(r"([\w-]+)\.([\w-]+)\.([\w-]*)", re.ASCII)


class Signature(Struct, frozen=True, dict=True):
    """A parsed token, not yet verified.

    Only `provider` is checked when it is read. The other members check their own part, and raise `ValueError`.
    """

    provider: str
    _header: Object
    _payload: Object
    _message: bytes
    _proof: str

    @classmethod
    def read(cls, token: object) -> "Signature":
        """Split a token into its parts, far enough to learn which provider it names."""
        if isinstance(token, str) and len(token) > LONGEST:
            raise ValueError(f"it is longer than {LONGEST} characters")
        if not isinstance(token, str) or not (parts := _COMPACT.fullmatch(token)):
            raise ValueError("it is cut short, or is not a compact JWS")
        header, payload = jsontext.parse(_decode(parts[1])), jsontext.parse(_decode(parts[2]))
        if not (isinstance(header, dict) and isinstance(payload, dict) and isinstance(payload.get("iss"), str)):
            raise ValueError("it names no provider")
        return cls(payload["iss"], header, payload, token[: parts.end(2)].encode(), parts[3])

    @cached_property
    def kid(self) -> str:
        """Check the header, and return the id of the key that it names.

        `jku`, `x5u` and `jwk` are never read: a token cannot vouch for itself.
        """
        if str(self._header.get("typ")).lower().removeprefix("application/") != TYPE:  # RFC 7515, section 4.1.9
            raise ValueError(f"its type is not {TYPE}")
        if self._header.get("alg") not in ALGORITHMS:
            raise ValueError(f"its algorithm is not one of {', '.join(ALGORITHMS)}")
        if "crit" in self._header:
            raise ValueError("it needs an extension that etdi does not have")
        if not isinstance(kid := self._header.get("kid"), str):
            raise ValueError("it names no key")
        return kid

    @cached_property
    def certificates(self) -> tuple[bytes, ...]:
        """The header's certificate chain in DER, the signer's first. It may be empty."""
        try:
            chain = msgspec.convert(self._header.get("x5c", ()), tuple[bytes, ...])
        except ValueError:
            raise ValueError("its x5c is not a list of certificates in base64") from None
        if len(chain) > LONGEST_CHAIN:
            raise ValueError(f"its x5c has more than {LONGEST_CHAIN} certificates")
        return chain

    @cached_property
    def claims(self) -> Claims:
        """The payload. It is well formed, but is the provider's word only after `verify`."""
        try:
            return msgspec.convert(self._payload, Claims)
        except msgspec.ValidationError as error:  # it names only the fields that `Claims` has
            raise ValueError(f"a claim is wrong: {error}") from None

    def verify(self, key: PublicKey) -> None:
        """Raise `ValueError` unless `key` made this signature.

        Success is remembered, so only the first call costs any cryptography.
        """
        if key.kid not in self._verified_by:
            if self.kid != key.kid:
                raise ValueError("its kid is not its key's thumbprint")
            if self._header["alg"] != key.algorithm:
                raise ValueError("its algorithm is not its key's")
            if not key.verifies(self._message, _decode(self._proof)):
                raise ValueError("it was altered or cut short, or was not made with the key that it names")
            self._verified_by.add(key.kid)

    @cached_property
    def _verified_by(self) -> set[str]:
        return set()


def write(claims: Claims, key: SigningKey, certificates: Sequence[bytes] = ()) -> str:
    """Make the token for one tool."""
    return sign_compact(TYPE, claims, key, certificates)


def _decode(text: str) -> bytes:
    """Decode base64url, accepting only its canonical form."""
    data = base64.urlsafe_b64decode(text + "==") if len(text) % 4 != 1 else b""
    # Spare bits in the last character would give one token several spellings.
    if urlsafe_b64encode(data).decode() != text:
        raise ValueError("it was altered or cut short")
    return data
