"""Hints as a feature. A gateway never loads it."""

from etdi.core.notes import ReviewNote
from etdi.features.hints.search import hint_notes
from etdi.gate.feature import Feature, ServerUnderReview


class Hints(Feature):
    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        return hint_notes(server.state, self.home.servers.all())


FEATURE = Hints
