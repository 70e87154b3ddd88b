"""Whether a caller has a tool's scopes. No I/O."""

from etdi.core.operations import Caller, Signer
from etdi.core.verdict import Code, Denial, Denied


def check_scopes(signer: Signer, caller: Caller, user: Caller) -> None:
    """Raise `Denied` if a scope is missing. `caller` sent the request, and `user` began its chain."""
    # Only `scopes` leads to a challenge, as no new token of a tool's would mend what its user lacks.
    for key, who in {"scopes": caller, "user_scopes": user}.items():
        if who.scopes is not None and (missing := sorted(set(signer.scopes) - who.scopes)):
            cause = "The user's sign-in lacks a scope that this tool needs."
            raise Denied(Denial(Code.POLICY_DENIED, cause, {key: missing}, "Ask the user to sign in again."))
