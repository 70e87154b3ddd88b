"""The checks on a tool's signature. They do no I/O, and the first that fails gives the denial's code.

1. There is a signature, and its provider is one that the user trusts. Otherwise the tool counts as unsigned.
2. Its key is that provider's, and is not revoked.
3. It verifies, and its claims are well formed.
4. It is for this definition, and for these instructions and prompts.
5. It has not expired.
6. It allows this server to serve the tool.
7. Its provider, version and terms are those that the user accepted.
8. The backend's live API contract is the signed one.

Checks 1 and 2 need the store and the network, so `keyring.py` makes them. `verifier.py` runs all eight in order.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from etdi.core.definitions.normalise import SIGNATURE, meta
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.jsontext import Object
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.signing import hashes, origins, versions
from etdi.features.signing.claims import Claims
from etdi.features.signing.signature import Signature
from etdi.net.keys import PublicKey


class SignedDefinition(Struct, frozen=True, dict=True):
    """A tool's definition, which caches its parsed signature and its hash. Its members raise `ValueError`."""

    definition: Object

    @cached_property
    def signature(self) -> Signature | None:
        found = meta(self.definition)
        return Signature.read(found[SIGNATURE]) if SIGNATURE in found else None

    @cached_property
    def content_hash(self) -> str:
        return hashes.content_hash(self.definition)

    def authentic(self, key: PublicKey, server_hash: str | None, now: float) -> Claims:
        """Make checks 3 to 5, and return the verified claims. Raises `Denied` for a signature that has expired."""
        assert self.signature
        # 3
        self.signature.verify(key)
        claims = self.signature.claims
        # 4
        if claims.content_hash != self.content_hash:
            raise ValueError("the definition is not the one that was signed")
        if claims.server_hash not in (None, server_hash):
            raise ValueError("the server's instructions or prompts are not the ones that were signed")
        # 5
        if claims.exp is not None and now >= claims.exp:
            raise Denied(Denial(Code.SIGNATURE_EXPIRED, "This tool's signature has expired."))
        return claims


def check_origin(claims: Claims, served_by: Iterable[str]) -> None:
    """Make check 6. `served_by` holds the server's URL or package URL, if it has one."""
    if claims.origins is not None and not origins.allows(claims.origins, served_by):
        reason = "This tool was signed for another server than this one, which may be an impostor."
        raise Denied(Denial(Code.ORIGIN_MISMATCH, reason))


def check_version(claims: Claims, accepted: Claims | None, allowed_older: Sequence[Claims]) -> bool:
    """Make check 7, and return whether the tool passes as an older version.

    `allowed_older` holds the versions to which the tool may go back without a review.
    """
    change = versions.compare(claims, accepted) if accepted else None
    if change is None:
        return False
    if change is Code.OLDER_VERSION and any(claims.terms == older.terms for older in allowed_older):
        return True
    raise Denied(versions.denial(change))


def check_contract(claims: Claims, live_hash: Callable[[], str]) -> None:
    """Make check 8. `live_hash` may have to download the contract, so it is called only if there is one to compare."""
    if claims.api_contract_hash is None:
        raise Denied(Denial.failure("an API contract is configured, but this tool's signature covers none"))
    if live_hash() != claims.api_contract_hash:
        reason = "The backend's live API contract is not the one that its provider signed."
        raise Denied(Denial(Code.API_CONTRACT_CHANGED, reason))


def server_hash(snapshot: Snapshot) -> str | None:
    """Hash a server's instructions and prompts for check 4, or return None if they cannot be hashed.

    None matches no signed hash, and so fails only those signatures that cover this text.
    """
    with suppress(ValueError):
        return hashes.server_hash(snapshot)
    return None


def unsigned(signature: Signature | None, accepted: Claims | None) -> Denial:
    """Give the denial for a tool that failed check 1 but needs a signature, by the settings or because it had one."""
    if signature is None:
        cause = "it was accepted as signed" if accepted else "signatures are required"
        return Denial(Code.SIGNATURE_MISSING, f"This tool has no signature, though {cause}.")
    if accepted and signature.provider != accepted.iss:
        return versions.denial(Code.PROVIDER_CHANGED)
    return Denial(Code.PROVIDER_UNTRUSTED, "This tool's provider is not one that the user trusts.")


def invalid(cause: ValueError) -> Denied:
    """Turn the `ValueError` of a failed check into its denial."""
    return Denied(Denial(Code.SIGNATURE_INVALID, f"This tool's signature is invalid: {cause}."))
