"""Connects the code pin to the gate and to reviews."""

from etdi.core.notes import ReviewNote
from etdi.core.verdict import Denied
from etdi.features.pinning.launch import pinned
from etdi.features.pinning.review import code_notes
from etdi.features.pinning.rules import denial_of
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature, ServerUnderReview
from etdi.gate.launch import LaunchPlan


class Pinning(Feature):
    """Starts a local server as the accepted code, and denies its calls if that code has changed."""

    def launch(self, plan: LaunchPlan) -> LaunchPlan:
        return pinned(self.home, plan)

    def check(self, call: CallContext) -> None:
        if denial := denial_of(call.comparison):
            raise Denied(denial)

    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        return code_notes(server.settings, server.state)


FEATURE = Pinning
