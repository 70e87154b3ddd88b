"""Notifications as a feature."""

from etdi.core.definitions.comparison import Comparison
from etdi.features.notifications import desktop
from etdi.gate.feature import Feature, ServerContext


class Notifications(Feature):
    """Shows a desktop notification when a gateway records something new to review."""

    def changed(self, server: ServerContext, comparison: Comparison) -> None:
        desktop.review_waiting(server.name)


FEATURE = Notifications
