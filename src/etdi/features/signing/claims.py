"""The payload of a tool's signature."""

import re
from functools import cached_property
from typing import Annotated

from msgspec import Meta, Struct
from semver import Version

from etdi.core.definitions import permissions

Name = Annotated[str, Meta(min_length=1, max_length=256)]
Hash = Annotated[str, Meta(pattern=r"^sha256-[A-Za-z0-9_-]{43}\Z")]


class Claims(Struct, frozen=True, dict=True, kw_only=True, omit_defaults=True):
    """What a provider states about one tool. `iss` is the provider, and `sub` the tool's name.

    The field names are those of `docs/signature-format.md`, and are also stored in the version history.
    """

    iss: Name
    sub: Name
    version: Name
    content_hash: Hash
    permissions: tuple[str, ...]
    api_contract_hash: Hash | None = None
    server_hash: Hash | None = None
    origins: tuple[str, ...] | None = None
    iat: int | float
    exp: int | float | None = None

    def __post_init__(self) -> None:
        if not (self.version.isascii() and Version.is_valid(self.version)):
            raise ValueError("the version is not SemVer, such as 1.0.0")
        if re.search("[\ud800-\udfff]", "".join((self.iss, self.sub, *self.permissions, *(self.origins or ())))):
            raise ValueError("it holds a lone surrogate")
        for permission in self.permissions:
            try:
                permissions.parse(permission)
            except ValueError as error:
                raise ValueError(f"a permission is malformed: {error}") from None

    @cached_property
    def semver(self) -> Version:
        return Version.parse(self.version)

    @cached_property
    def terms(self) -> tuple[object, ...]:
        """The claims that may not change without a new version. The dates and the hash of the server's text may."""
        origins = None if self.origins is None else frozenset(self.origins)
        tool = self.iss, self.sub, self.version, self.content_hash
        return *tool, frozenset(self.permissions), self.api_contract_hash, origins
