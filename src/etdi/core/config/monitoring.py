"""The tables [session], [alerts] and [audit]."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from etdi.core.config.section import Section
from etdi.core.urls import require_secure

Positive = Annotated[float, Meta(gt=0, le=10**9)]


class SessionSettings(Section, frozen=True):
    """[session]: when a series of calls counts as one session, and what is checked across it."""

    idle_seconds: Positive = 1800
    data_flow: Literal["allow", "ask", "deny"] = "ask"  # when an `egress` tool follows `untrusted` and `private`
    track: bool = False  # score calls, even if no policy or chain needs that


class AlertSettings(Section, frozen=True):
    """[alerts]: where alerts are sent."""

    webhook: str | None = None
    secret_file: str = "webhook.secret"  # relative to the home

    def __post_init__(self) -> None:
        if self.webhook is not None:
            require_secure("webhook", self.webhook)
            if urlsplit(self.webhook).username:
                raise ValueError("`webhook` must not hold a user name")


class AuditSettings(Section, frozen=True):
    """[audit]: how much of the audit log is kept. By default, all of it is."""

    keep_days: Positive | None = None
    keep_megabytes: Positive | None = None

    @property
    def prunes(self) -> bool:
        return bool(self.keep_days or self.keep_megabytes)
