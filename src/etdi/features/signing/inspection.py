"""The findings of `etdi verify`: the checks of `rules.py`, except the one that compares with what a user accepted."""

import time
from collections.abc import Sequence

from etdi.core.definitions.snapshot import Snapshot
from etdi.core.jsontext import Object
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.signing import notes
from etdi.features.signing.rules import SignedDefinition, check_origin, invalid, server_hash, unsigned
from etdi.features.signing.verifier import Verifier
from etdi.net.cache import Unavailable
from etdi.net.keys import PublicKey
from etdi.store.home import Home


def inspect(
    home: Home,
    snapshot: Snapshot,
    keys: Sequence[PublicKey] | None,
    served_by: tuple[str, ...] | None,
    contract: str | None,
) -> list[Object]:
    """Verify every tool in a snapshot, and return one JSON object for each.

    Without `keys`, the keys that the home trusts are used. Without `served_by` the origin is not checked, and without
    `contract`, which is a hash, the API contract is not.
    """
    verifier, text_hash = None if keys else Verifier(home, ""), server_hash(snapshot)

    def check(name: str) -> Object:
        signed = SignedDefinition(snapshot.tools[name])
        try:
            claims = None
            if verifier:
                claims = verifier.authentic(name, snapshot, verifier.refresh())
            elif keys and signed.signature:
                key = next((key for key in keys if key.kid == signed.signature.kid), None)
                if key is None:
                    raise ValueError("its key is not among those given")
                claims = signed.authentic(key, text_hash, time.time())
            if signed.signature is None:
                raise Denied(Denial(Code.SIGNATURE_MISSING, "This tool has no signature."))
            if claims is None:
                raise Denied(unsigned(signed.signature, None))
        except ValueError as cause:
            raise invalid(cause) from None
        if served_by is not None:
            check_origin(claims, served_by)
        if contract not in (None, claims.api_contract_hash):
            raise Denied(Denial(Code.API_CONTRACT_CHANGED, "That API contract is not the signed one."))
        return {"provider": claims.iss, "version": claims.version, "kid": signed.signature.kid}

    found: list[Object] = []
    for name in snapshot.tools:
        try:
            found.append({"name": name, "code": None, "problem": None, **check(name)})
        except (Denied, Unavailable) as error:
            denial = notes.denial_of(error)
            found.append({"name": name, "code": denial.code, "problem": denial.cause})
    return found
