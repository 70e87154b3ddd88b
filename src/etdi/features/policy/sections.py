"""Declares the sections of a policy's `context`, other than `args` and `time`. No I/O."""

from datetime import datetime

import msgspec
from msgspec import Struct

from etdi.core.config.policy import Device, Location, User
from etdi.core.config.section import Section
from etdi.core.jsontext import Object


class SessionSection(Section, frozen=True, rename="camel"):
    """What policies see as `context.session`."""

    id: str = ""
    request_count: int = 1
    risk_score: int = 0
    labels: tuple[str, ...] = ()


class ChainSection(Section, frozen=True):
    """What policies see as `context.chain`."""

    depth: int = 1
    caller: str = ""  # the tool that makes this call
    tools: tuple[str, ...] = ()  # from the host's call to this one


class FlowSection(Section, frozen=True, rename="camel"):
    """What policies see as `context.flow`: where the call sends data. `Sending` explains the fields."""

    destinations: tuple[str, ...] = ()
    local: bool = False
    follows_link: bool = False
    allowed: bool = False
    from_untrusted: bool = False


class SecretsSection(Section, frozen=True):
    """What policies see as `context.secrets`: the credentials in the arguments that are not the server's own."""

    found: bool = False
    kinds: tuple[str, ...] = ()


class DataSection(Section, frozen=True):
    """What policies see as `context.data`."""

    classification: str = ""


SHAPES: dict[str, type[Struct]] = {
    "user": User,
    "location": Location,
    "device": Device,
    "session": SessionSection,
    "chain": ChainSection,
    "flow": FlowSection,
    "secrets": SecretsSection,
    "data": DataSection,
}


class ContextOverrides(Struct, frozen=True, forbid_unknown_fields=True):
    """Values that replace parts of the context, for `policy test` and `policy explain`. A gateway gives none."""

    time: datetime | None = None
    user: Object = {}
    location: Object = {}
    device: Object = {}
    session: Object = {}
    chain: Object = {}
    flow: Object = {}
    secrets: Object = {}
    data: Object = {}

    def __post_init__(self) -> None:
        for name, shape in SHAPES.items():
            try:
                msgspec.convert(getattr(self, name), shape)
            except msgspec.ValidationError as error:
                raise ValueError(f"{name}: {error}") from None


NO_OVERRIDES = ContextOverrides()
