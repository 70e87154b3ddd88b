"""The tables [trust] and [servers.NAME.contract]."""

from urllib.parse import urlsplit

from etdi.core.config.section import Seconds, Section


def _check_url(key: str, url: str) -> None:
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not (local or (parts.scheme == "https" and parts.hostname)):
        raise ValueError(f"`{key}` must use HTTPS, or be on this machine")


class ProviderTrust(Section, frozen=True):
    """Where a provider's keys come from, besides those that `etdi trust add` pinned."""

    jwks_url: str | None = None
    roots: str | None = None  # a PEM file, relative to the home

    def __post_init__(self) -> None:
        if not (self.jwks_url or self.roots):
            raise ValueError("give `jwks_url` or `roots`")
        if self.jwks_url:
            _check_url("jwks_url", self.jwks_url)


class Trust(Section, frozen=True):
    refresh_seconds: Seconds = 300  # between fetches of a key set, or of revocation data
    grace_seconds: Seconds = 3600  # how long past that the last answer serves, while no new one can be had
    providers: dict[str, ProviderTrust] = {}

    @property
    def slow(self) -> bool:
        return bool(self.providers)


class Contract(Section, frozen=True):
    url: str  # of the backend's live OpenAPI document
    interval_seconds: Seconds = 300

    def __post_init__(self) -> None:
        _check_url("url", self.url)
