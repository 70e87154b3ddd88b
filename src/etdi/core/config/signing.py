"""The tables [trust] and [servers.NAME.contract]."""

from etdi.core.config.section import Seconds, Section
from etdi.core.urls import require_secure


class ProviderTrust(Section, frozen=True):
    """Where a provider's keys come from, besides those that `etdi trust add` pinned."""

    jwks_url: str | None = None
    roots: str | None = None  # a PEM file, relative to the home

    def __post_init__(self) -> None:
        if not (self.jwks_url or self.roots):
            raise ValueError("give `jwks_url` or `roots`")
        if self.jwks_url:
            require_secure("jwks_url", self.jwks_url)


class Trust(Section, frozen=True):
    """[trust]: the providers whose keys are fetched or certified, and how long a download is used."""

    refresh_seconds: Seconds = 300  # between fetches of a key set, or of revocation data
    grace_seconds: Seconds = 3600  # how long past that the last answer serves, while no new one can be had
    providers: dict[str, ProviderTrust] = {}


class Contract(Section, frozen=True):
    """[servers.NAME.contract]: where to check that a backend's API is still the one that was signed."""

    url: str  # of the backend's live OpenAPI document
    interval_seconds: Seconds = 300

    def __post_init__(self) -> None:
        require_secure("url", self.url)
