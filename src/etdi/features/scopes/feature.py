"""The check on scopes as a feature."""

from etdi.features.scopes.rules import check_scopes
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature


class Scopes(Feature):
    """Denies a call to a signed tool if the caller's token lacks one of its scopes."""

    def check(self, call: CallContext) -> None:
        if call.signer:
            check_scopes(call.signer, call.nested_caller or call.caller, call.caller)


FEATURE = Scopes
