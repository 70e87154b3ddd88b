"""Connects the code pin to the gate and to reviews."""

from collections.abc import Iterator

from etdi.core.notes import Finding, ReviewNote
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

    def tidy(self) -> None:
        from etdi.features.pinning.copies import upkeep

        upkeep.remove_unused(self.home)

    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        from etdi.features.pinning import server_data

        return [*code_notes(server.settings, server.state), *server_data.notes(self.home, server.state)]

    def findings(self) -> Iterator[Finding]:
        from etdi.features.pinning import server_data

        return server_data.findings(self.home)


FEATURE = Pinning
