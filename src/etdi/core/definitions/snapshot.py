"""Everything that a server defines, at one moment and for one kind of client."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Any

from msgspec import Struct, convert

from etdi.core import jsontext
from etdi.core.definitions.normalise import normalise, storable
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object


class Kind(StrEnum):
    TOOL = "tool"
    PROMPT = "prompt"
    TEMPLATE = "template"

    @property
    def plural(self) -> str:
        """The key that holds these definitions, in a list result and in stored documents."""
        return "resourceTemplates" if self is Kind.TEMPLATE else f"{self}s"

    @property
    def key(self) -> str:
        """The member that identifies a definition of this kind."""
        return "uriTemplate" if self is Kind.TEMPLATE else "name"


def index(kind: Kind, definitions: Iterable[Any]) -> dict[str, Object]:
    key = kind.key
    named: dict[str, Object] = {}
    for definition in definitions:
        if not isinstance(definition, dict) or not isinstance(name := definition.get(key), str):
            raise ServerError(f"the server lists a {kind} that has no {key}")
        if name in named:
            raise ServerError(f"the server lists a duplicate {kind} name", name)
        named[name] = definition
    return named


class Snapshot(Struct, frozen=True, dict=True):
    """Definitions by name, exactly as the server sent them and in its order."""

    tools: dict[str, Object] = {}
    prompts: dict[str, Object] = {}
    templates: dict[str, Object] = {}
    instructions: str | None = None
    pages: dict[str, Object] = {}  # by URI; see `pages.py`
    info: Object = {}  # the prose in `serverInfo`. A change to it is no drift: the host keeps getting the accepted text

    def __post_init__(self) -> None:
        if not isinstance(self.instructions, str | None):
            raise ServerError("the server's instructions are not text")

    @classmethod
    def from_document(cls, document: Object) -> "Snapshot":
        tools, prompts, templates = (index(kind, document[kind.plural]) for kind in Kind)
        pages, info = convert(document.get("pages", {}), dict[str, Object]), convert(document.get("info", {}), Object)
        return cls(tools, prompts, templates, document["instructions"], pages, info)

    def of(self, kind: Kind) -> dict[str, Object]:
        return {Kind.TOOL: self.tools, Kind.PROMPT: self.prompts, Kind.TEMPLATE: self.templates}[kind]

    @cached_property
    def document(self) -> Object:
        lists = {kind.plural: [storable(item) for item in self.of(kind).values()] for kind in Kind}
        optional = {key: value for key, value in {"pages": self.pages, "info": self.info}.items() if value}
        return {**lists, "instructions": self.instructions, **optional}

    @cached_property
    def digests(self) -> dict[tuple[Kind, str], str]:
        return {
            (kind, name): jsontext.digest(normalise(definition))
            for kind in Kind
            for name, definition in self.of(kind).items()
        }

    @cached_property
    def digest(self) -> str:
        """Equal for two snapshots exactly when there is no difference between them."""
        pages = [self.pages] if self.pages else []  # so that a snapshot without any keeps its stored digest
        return jsontext.digest([sorted(self.digests.items()), self.instructions, *pages])


class View(Struct, frozen=True, dict=True):
    """What a server may honestly vary its definitions by. All of it comes from the host's side."""

    protocol: str = ""  # empty where the host made no handshake
    capabilities: Object = {}
    user: str = ""

    @cached_property
    def key(self) -> str:
        return jsontext.digest([self.protocol, self.capabilities, self.user])[:32]

    @property
    def stateless(self) -> bool:
        return self.protocol >= "2026-07-28"


PLAIN_VIEW = View("2025-11-25")  # how etdi introduces itself when it connects for a review
