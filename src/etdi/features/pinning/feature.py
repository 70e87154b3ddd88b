"""The code pin as a feature."""

from etdi.core.notes import ReviewNote
from etdi.core.verdict import Code, Denied
from etdi.features.pinning.launch import pinned
from etdi.features.pinning.review import code_notes
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature, ServerUnderReview
from etdi.gate.launch import LaunchPlan


class Pinning(Feature):
    def launch(self, plan: LaunchPlan) -> LaunchPlan:
        return pinned(self.home, plan)

    def check(self, call: CallContext) -> None:
        """Deny if the code has changed, or if the server was never listed, since later checks need its definitions.

        Any other block waits for the baseline's check, so that a bad signature is reported under its own code.
        """
        block = call.comparison.block
        if block and (call.comparison.current is None or block.code is Code.CODE_CHANGED):
            raise Denied(block)

    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        return code_notes(server.settings, server.state)


FEATURE = Pinning
