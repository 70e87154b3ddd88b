"""Connects hints to reviews. A gateway never loads this feature."""

from etdi.core.notes import ReviewNote
from etdi.gate.feature import Feature, ServerUnderReview


class Hints(Feature):
    """Adds the hints on a server's text to its review."""

    def notes(self, server: ServerUnderReview) -> list[ReviewNote]:
        from etdi.features.hints.search import hint_notes  # its patterns are slow to compile

        return hint_notes(server.state, self.home.servers.all())


FEATURE = Hints
