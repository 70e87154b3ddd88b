"""Connects the code pin to the gate and to reviews."""

from collections.abc import Iterator, Mapping

from etdi.core.jsontext import Object
from etdi.core.notes import Finding, ReviewNote
from etdi.core.verdict import Denied
from etdi.features.pinning.launch import pinned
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

    def forget(self, name: str) -> None:
        from etdi.features.pinning import news

        news.forget(self.home, name)

    def tidy(self) -> None:
        from etdi.features.pinning import texts
        from etdi.features.pinning.copies import upkeep

        texts.keep_accepted(self.home)
        upkeep.remove_unused(self.home)

    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        from etdi.features.pinning import review, server_data

        return [
            *review.code_notes(self.home, server.settings, server.state),
            *server_data.notes(self.home, server.state),
        ]

    def status(self) -> Mapping[str, Object]:
        from etdi.features.pinning import news

        known = [each for state in self.home.servers.all() for each in news.of_server(self.home, state)]
        return {"outdated": {"servers": [each.as_json(is_for_person=False) for each in known if each.is_outdated]}}

    def findings(self) -> Iterator[Finding]:
        from etdi.features.pinning import news, server_data

        yield from news.findings(self.home)
        yield from server_data.findings(self.home)


FEATURE = Pinning
