"""Compares a tool's verified claims with those that the user accepted."""

from etdi.core.verdict import Code, Denial
from etdi.features.signing.claims import Claims

_REASONS = {
    Code.PROVIDER_CHANGED: "This tool is now signed by another provider than the one that the user accepted.",
    Code.NEW_VERSION: "This tool has a new version since the last review.",
    Code.OLDER_VERSION: "This tool has gone back to an older version than the one that the user accepted.",
    Code.API_CONTRACT_CHANGED: "This tool's API contract has changed, though its version has not.",
    Code.TAMPERING_DETECTED: "This tool's signed definition has changed, though its version has not.",
}


def compare(now: Claims, accepted: Claims) -> Code | None:
    """Return the code for the kind of change, or None if there is none.

    Signing the same terms again, later or with another key, is no change.
    """
    if now.terms == accepted.terms:
        return None
    if now.iss != accepted.iss:
        return Code.PROVIDER_CHANGED
    if now.semver > accepted.semver:
        return Code.NEW_VERSION
    if now.semver < accepted.semver:
        return Code.OLDER_VERSION
    if now.api_contract_hash != accepted.api_contract_hash:
        return Code.API_CONTRACT_CHANGED
    return Code.TAMPERING_DETECTED


def denial(code: Code) -> Denial:
    """Give the denial for a code that `compare` returned."""
    return Denial(code, _REASONS[code])
