"""The few settings that the relay itself goes by."""

from msgspec import Struct

from etdi.core import limits


class RelayOptions(Struct, frozen=True):
    """The driver sets these from the configuration."""

    scope_is_wide: bool = False  # any change blocks the whole server, so every list must be fresh for every request
    recheck_seconds: float | None = None
    marks_questions: bool = False  # etdi may ask the user, so a server's own questions are marked as the server's
    tells_of_reviews: bool = True  # the model is told in the instructions when a review is waiting

    def needs_same_lists(self, other: "RelayOptions") -> bool:
        """Whether lists that were fresh enough under these options are fresh enough under the `other` too."""
        return (self.scope_is_wide, self.recheck_seconds) == (other.scope_is_wide, other.recheck_seconds)

    def max_list_age(self, *, is_costly: bool) -> float:
        """How old a list may be for a call to rely on it."""
        if self.recheck_seconds is not None:
            return self.recheck_seconds
        return limits.COSTLY_RECHECK_SECONDS if is_costly else 0
