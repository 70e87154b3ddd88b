"""Why a call is denied."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from etdi.core.errors import explain


class Code(StrEnum):
    """Stable reason codes, in the order of the gate's checks."""

    CODE_CHANGED = "CODE_CHANGED"

    SIGNATURE_MISSING = "SIGNATURE_MISSING"
    SIGNATURE_INVALID = "SIGNATURE_INVALID"
    SIGNATURE_EXPIRED = "SIGNATURE_EXPIRED"
    PROVIDER_UNTRUSTED = "PROVIDER_UNTRUSTED"
    KEY_REVOKED = "KEY_REVOKED"
    ORIGIN_MISMATCH = "ORIGIN_MISMATCH"
    TOKEN_INVALID = "TOKEN_INVALID"

    NEW_VERSION = "NEW_VERSION"
    OLDER_VERSION = "OLDER_VERSION"
    TAMPERING_DETECTED = "TAMPERING_DETECTED"
    API_CONTRACT_CHANGED = "API_CONTRACT_CHANGED"
    PROVIDER_CHANGED = "PROVIDER_CHANGED"

    BASELINE_MISSING = "BASELINE_MISSING"
    BASELINE_INVALID = "BASELINE_INVALID"
    BASELINE_DRIFT = "BASELINE_DRIFT"
    TOOL_UNKNOWN = "TOOL_UNKNOWN"
    TOOL_EXCLUDED = "TOOL_EXCLUDED"

    SELF_PROTECTION = "SELF_PROTECTION"

    CALL_TOKEN_INVALID = "CALL_TOKEN_INVALID"
    EXCESSIVE_CALL_DEPTH = "EXCESSIVE_CALL_DEPTH"
    CIRCULAR_DEPENDENCY_DETECTED = "CIRCULAR_DEPENDENCY_DETECTED"
    UNAUTHORIZED_TOOL_CHAINING = "UNAUTHORIZED_TOOL_CHAINING"
    PRIVILEGE_ESCALATION_ATTEMPT = "PRIVILEGE_ESCALATION_ATTEMPT"
    RATE_LIMIT_EXCEEDED = "RATE_LIMIT_EXCEEDED"

    ARGUMENTS_INVALID = "ARGUMENTS_INVALID"
    POLICY_DENIED = "POLICY_DENIED"
    POLICY_ERROR = "POLICY_ERROR"

    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    APPROVAL_REJECTED = "APPROVAL_REJECTED"

    GATEWAY_ERROR = "GATEWAY_ERROR"


# A denial with one of these codes is also an alert.
ALARMING = frozenset(
    {
        Code.SIGNATURE_INVALID,
        Code.TAMPERING_DETECTED,
        Code.API_CONTRACT_CHANGED,
        Code.PROVIDER_CHANGED,
        Code.ORIGIN_MISMATCH,
        Code.CALL_TOKEN_INVALID,
        Code.EXCESSIVE_CALL_DEPTH,
        Code.CIRCULAR_DEPENDENCY_DETECTED,
        Code.UNAUTHORIZED_TOOL_CHAINING,
        Code.PRIVILEGE_ESCALATION_ATTEMPT,
        Code.RATE_LIMIT_EXCEEDED,
    }
)

ASK_FOR_REVIEW = "Ask the user to review it in etdi."


class Denial(Struct, frozen=True):
    """`reason` goes to the model: it says why and what the user can do, and quotes no server.

    `detail` goes to the host in `_meta`, and into the audit record.
    """

    code: Code
    reason: str
    detail: dict[str, Any] = {}

    @property
    def cause(self) -> str:
        """The reason without its advice to the model."""
        return self.reason.removesuffix(ASK_FOR_REVIEW).removesuffix("Tell the user.").strip()

    @classmethod
    def of(cls, error: Exception) -> "Denial":
        return error.denial if isinstance(error, Denied) else cls.failure(explain(error))

    @classmethod
    def failure(cls, cause: str) -> "Denial":
        return cls(Code.GATEWAY_ERROR, f"It could not be checked: {cause}. Tell the user.")


class Denied(Exception):
    """How a check says no. Failure raises, so that there is no return value to overlook."""

    def __init__(self, denial: Denial) -> None:
        super().__init__(denial.code)
        self.denial = denial
