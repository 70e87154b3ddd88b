"""How a request for approval stands, in the words that the console and the commands show."""

from enum import StrEnum


class Status(StrEnum):
    """The state of a request. `TEXTS` explains each."""

    WAITING = "waiting"
    PROMPTING = "prompting"
    ENDED = "ended"
    CHANGED = "changed"
    APPROVED = "approved"
    VOID = "void"

    @property
    def text(self) -> str:
        return TEXTS[self]

    @property
    def is_answered(self) -> bool:
        return self in (Status.APPROVED, Status.VOID)

    @property
    def can_be_approved(self) -> bool:
        return self in (Status.WAITING, Status.PROMPTING, Status.ENDED)


TEXTS = {
    Status.WAITING: "The call is waiting for an answer.",
    Status.PROMPTING: "The host was asked to prompt its user. The call runs only when the host makes it again.",
    Status.ENDED: "The call has ended without running. If you approve, the same call runs once when it is made again.",
    Status.CHANGED: "The tool has changed since this call was made, so the call cannot be approved.",
    Status.APPROVED: "Approved, and not used yet. The same call can run once, until the approval expires.",
    Status.VOID: "The call was approved, but did not run. No other call can use the approval.",
}
