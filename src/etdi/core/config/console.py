"""The tables [console], [console.oidc] and [console.oidc.roles]."""

import re
from typing import Annotated

from msgspec import Meta

from etdi.core.config.section import Seconds, Section

_ORIGIN = re.compile(r"https://[a-z0-9.-]+(:\d+)?")


class Roles(Section, frozen=True):
    """The roles in a token that grant each right. Whoever may review or approve may also view."""

    view: tuple[str, ...] = ("etdi-viewer",)
    review: tuple[str, ...] = ("etdi-reviewer",)
    approve: tuple[str, ...] = ("etdi-approver",)


class Oidc(Section, frozen=True):
    """[console.oidc]: the identity provider through which people sign in to the console."""

    issuer: str
    client_id: str
    client_secret_variable: str | None = None  # without it, a public client
    scopes: tuple[str, ...] = ()  # besides `openid`
    user_claim: str = "sub"
    roles_claim: str = "roles"
    roles: Roles = Roles()
    max_token_seconds: Seconds = 3600
    ca_file: str | None = None


class ConsoleSettings(Section, frozen=True):
    """[console]: where the console listens, and who may use it."""

    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    url: str | None = None  # where a reverse proxy on this machine offers the console
    oidc: Oidc | None = None

    def __post_init__(self) -> None:
        if self.url is not None and not _ORIGIN.fullmatch(self.url):
            raise ValueError("`url` must be like https://etdi.example.com, in lower case and with no path")
        if self.url and not self.oidc:
            raise ValueError("`url` offers the console to other people, so it needs [console.oidc]")
