"""The tables [session], [alerts] and [audit]."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from etdi.core.config.section import Section

Positive = Annotated[float, Meta(gt=0, le=10**9)]


class SessionSettings(Section, frozen=True):
    idle_seconds: Positive = 1800
    data_flow: Literal["allow", "ask", "deny"] = "allow"  # when an `egress` tool follows `untrusted` and `private`
    track: bool = False  # keep sessions and score calls, even if no policy, label or chain needs them

    @property
    def active(self) -> bool:
        return self.track or self.data_flow != "allow"


class AlertSettings(Section, frozen=True):
    webhook: str | None = None
    secret_file: str = "webhook.secret"  # relative to the home

    def __post_init__(self) -> None:
        if self.webhook is not None:
            url = urlsplit(self.webhook)
            local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
            if not (local or (url.scheme == "https" and url.hostname)) or url.username or url.port == 0:
                raise ValueError("webhook: give an https URL (http only on this machine), without a user name")


class AuditSettings(Section, frozen=True):
    keep_days: Positive | None = None
    keep_megabytes: Positive | None = None

    @property
    def prunes(self) -> bool:
        return bool(self.keep_days or self.keep_megabytes)
