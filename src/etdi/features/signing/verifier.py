"""The checks on a tool's signature, for the gate and for a review. The first that fails gives the code.

1. There is a signature, and its provider is one that the user trusts. Otherwise the tool counts as unsigned.
2. Its key is that provider's, and is not revoked.
3. It verifies, and its claims are well formed.
4. It is for this definition, and for these instructions and prompts.
5. It has not expired.
6. It allows this server to serve the tool.
7. Its provider, version and terms are those that the user accepted.
8. The backend's live API contract is the signed one.

What 3 and 4 compute is remembered for as long as the definition stays. The rest is asked afresh for every call.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from msgspec import Struct

from etdi.core import limits
from etdi.core.config import Config
from etdi.core.config.signing import Contract
from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.normalise import SIGNATURE, meta
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.jsontext import Object
from etdi.core.operations import Signer
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.signing import hashes, history, origins, versions
from etdi.features.signing.claims import Claims
from etdi.features.signing.keyring import Keyring
from etdi.features.signing.signature import Signature
from etdi.net.cache import FetchCache
from etdi.net.keys import PublicKey
from etdi.store.downloads import StoredDownloads
from etdi.store.home import Home

_DEFINITIONS_KEPT = 2 * limits.LIST_ITEMS  # or a server that keeps changing would fill the memory


class SignedDefinition(Struct, frozen=True, dict=True):
    """A definition, with what is costly to work out from it. Its members raise `ValueError`."""

    definition: Object

    @cached_property
    def signature(self) -> Signature | None:
        found = meta(self.definition)
        return Signature.read(found[SIGNATURE]) if SIGNATURE in found else None

    @cached_property
    def content_hash(self) -> str:
        return hashes.content_hash(self.definition)

    def authentic(self, key: PublicKey, server_hash: str | None) -> Claims:
        """Checks 3 to 5, which need no store."""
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
        if claims.exp is not None and time.time() >= claims.exp:
            raise _denied(Code.SIGNATURE_EXPIRED, "This tool's signature has expired.")
        return claims


def invalid(cause: ValueError) -> Denied:
    return _denied(Code.SIGNATURE_INVALID, f"This tool's signature is invalid: {cause}.")


def check_origin(claims: Claims, served_by: Iterable[str]) -> None:
    # 6
    if claims.origins is not None and not origins.allows(claims.origins, served_by):
        reason = "This tool was signed for another server than this one, which may be an impostor."
        raise _denied(Code.ORIGIN_MISMATCH, reason)


def server_hash(snapshot: Snapshot) -> str | None:
    """Text that has no hash matches no signature, and is no obstacle to one that does not cover it."""
    with suppress(ValueError):
        return hashes.server_hash(snapshot)
    return None


class Verifier:
    """For one server. `hurried` is as for `FetchCache`."""

    def __init__(self, home: Home, server: str, *, hurried: bool = False) -> None:
        self._home, self._server = home, server
        self._answers = FetchCache(StoredDownloads(home.database), allow_stale=hurried)
        self._keyring = Keyring(home, self._answers)
        self._text_hash: tuple[str, str | None] | None = None  # the last `server_hash`, by the text's digest
        self._config: Config | None = None
        self._revision: tuple[int, int] | None = None
        self.history: dict[str, list[Claims]] = {}
        self._known: dict[str, SignedDefinition] = {}  # by the definition's digest, so all connections share them

    def check(self, tool: str, standing: Comparison, served_by: tuple[str, ...]) -> Signer | None:
        """None if the tool counts as unsigned, and may. Raises `Denied`."""
        assert standing.current
        config = self._config or self.refresh()
        settings = config.server(self._server)
        accepted = self.accepted(tool, standing, config)
        claims = self.verified(tool, standing.current, served_by, config)
        if claims is None:
            if accepted or settings.signatures == "required":
                raise Denied(unsigned(self.signed(standing.current, tool).signature, accepted))
            return None
        # 7
        change = versions.compare(claims, accepted) if accepted else None
        older = (
            change is Code.OLDER_VERSION
            and settings.older_versions != "block"
            and tool in standing.accepted.tools
            and any(claims.terms == earlier.terms for earlier in self.history.get(tool, ()))
        )
        if change and not older:
            raise Denied(versions.denial(change))
        # 8
        if settings.contract:
            self.check_contract(claims, settings.contract, config)
        return Signer(claims.iss, claims.sub, claims.version, claims.permissions, older)

    def revoked(self, comparison: Comparison) -> frozenset[str]:
        """The accepted tools that are signed with a key which the user has revoked."""
        trust, found = (self._config or self.refresh()).trust, set()
        for tool in comparison.accepted.tools:
            # A definition that is unchanged may have been signed again, with a new key.
            is_current = comparison.current and not comparison.check(Kind.TOOL, tool)
            snapshot = comparison.current if comparison.current and is_current else comparison.accepted
            with suppress(ValueError):
                if (signature := self.signed(snapshot, tool).signature) and self._keyring.is_revoked(signature, trust):
                    found.add(tool)
        return frozenset(found)

    def refresh(self) -> Config:
        """Read the configuration, the trusted keys and the version history again. Later checks go by this reading."""
        if (revision := self._home.database.revision()) != self._revision:
            self._keyring.reload()
            self.history = history.read(self._home.database, self._server)
            self._revision = revision
        self._config = self._home.config()
        return self._config

    def verified(self, tool: str, snapshot: Snapshot, served_by: tuple[str, ...], config: Config) -> Claims | None:
        """Checks 1 to 6."""
        if claims := self.authentic(tool, snapshot, config):
            check_origin(claims, served_by)
        return claims

    def authentic(self, tool: str, snapshot: Snapshot, config: Config) -> Claims | None:
        """Checks 1 to 5."""
        signed, text_hash = self.signed(snapshot, tool), self._server_hash(snapshot)
        try:
            # 1. A token too damaged to name its provider may be in a trusted one's name, so it is invalid.
            if signed.signature is None or not self._keyring.trusts(signed.signature.provider, config.trust):
                return None
            # 2
            key = self._keyring.key(signed.signature, config.trust)
            return signed.authentic(key, text_hash)
        except ValueError as cause:
            raise invalid(cause) from None

    def accepted(self, tool: str, standing: Comparison, config: Config) -> Claims | None:
        """What the user accepted of a signed tool: the claims in the baseline, or else the last in its history.

        Claims that were accepted as unverified start to count when their provider becomes trusted.
        """
        past = self.history.get(tool, ())
        if tool in standing.accepted.tools and tool not in standing.excluded:
            with suppress(ValueError):
                signature = self.signed(standing.accepted, tool).signature
                if signature and self._keyring.trusts(signature.provider, config.trust):
                    return signature.claims
        return past[-1] if past else None

    def check_contract(self, claims: Claims, contract: Contract, config: Config) -> None:
        from etdi.features.signing.contract import fetch_hash

        if claims.api_contract_hash is None:
            raise Denied(Denial.failure("an API contract is configured, but this tool's signature covers none"))
        live = self._answers.get(
            f"contract {contract.url}",
            "the live API contract",
            lambda: fetch_hash(contract.url),
            contract.interval_seconds,
            config.trust.grace_seconds,
        )
        if live != claims.api_contract_hash:
            reason = "The backend's live API contract is not the one that its provider signed."
            raise _denied(Code.API_CONTRACT_CHANGED, reason)

    def _server_hash(self, snapshot: Snapshot) -> str | None:
        if (known := self._text_hash) is None or known[0] != snapshot.text_digest:
            known = self._text_hash = snapshot.text_digest, server_hash(snapshot)
        return known[1]

    def signed(self, snapshot: Snapshot, tool: str) -> SignedDefinition:
        digest = snapshot.exact_digest(tool)
        if (known := self._known.get(digest)) is None:
            if len(self._known) >= _DEFINITIONS_KEPT:
                self._known = {}
            known = self._known[digest] = SignedDefinition(snapshot.tools[tool])
        return known


def unsigned(signature: Signature | None, accepted: Claims | None) -> Denial:
    """For a tool that may not count as unsigned, and has no signature or one from a provider that is not trusted."""
    if signature is None:
        cause = "it was accepted as signed" if accepted else "signatures are required"
        return Denial(Code.SIGNATURE_MISSING, f"This tool has no signature, though {cause}.")
    if accepted and signature.provider != accepted.iss:
        return versions.denial(Code.PROVIDER_CHANGED)
    return Denial(Code.PROVIDER_UNTRUSTED, "This tool's provider is not one that the user trusts.")


def _denied(code: Code, reason: str) -> Denied:
    return Denied(Denial(code, reason))
