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
    """The three lists of definitions that a server has."""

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
    """The definitions by name. A name with two different definitions is left out, as either one might run."""
    listed = list(definitions)
    ambiguous = set(listed_twice(kind, listed))
    return {definition[kind.key]: definition for definition in listed if definition[kind.key] not in ambiguous}


def listed_twice(kind: Kind, definitions: Iterable[Any]) -> list[str]:
    """The names that have two different definitions. Raises `ServerError` for a definition with no name."""
    first: dict[str, Object] = {}
    ambiguous: dict[str, None] = {}
    for definition in definitions:
        if not isinstance(definition, dict) or not isinstance(name := definition.get(kind.key), str):
            raise ServerError(f"the server lists a {kind} that has no {kind.key}")
        earlier = first.setdefault(name, definition)
        if earlier is not definition and jsontext.canonical(earlier) != jsontext.canonical(definition):
            ambiguous[name] = None
    return list(ambiguous)


class Snapshot(Struct, frozen=True, dict=True):
    """Definitions by name, exactly as the server sent them and in its order."""

    tools: dict[str, Object] = {}
    prompts: dict[str, Object] = {}
    templates: dict[str, Object] = {}
    instructions: str | None = None
    pages: dict[str, Object] = {}  # by URI; see `pages.py`
    info: Object = {}  # the prose in `serverInfo`. A change to it is no drift: the host keeps getting the accepted text
    ambiguous: tuple[str, ...] = ()  # the tools that were left out, as the server lists each in two ways

    def __post_init__(self) -> None:
        if not isinstance(self.instructions, str | None):
            raise ServerError("the server's instructions are not text")

    @classmethod
    def from_document(cls, document: Object) -> "Snapshot":
        tools, prompts, templates = (index(kind, document[kind.plural]) for kind in Kind)
        pages, info = convert(document.get("pages", {}), dict[str, Object]), convert(document.get("info", {}), Object)
        return cls(
            tools, prompts, templates, document["instructions"], pages, info, tuple(document.get("ambiguous", ()))
        )

    def of(self, kind: Kind) -> dict[str, Object]:
        return self.tools if kind is Kind.TOOL else self.prompts if kind is Kind.PROMPT else self.templates

    def exact_digest(self, tool: str) -> str:
        """A digest of a tool's definition just as it is, by which what was worked out from it can be cached."""
        if tool not in self._exact_digests:
            self._exact_digests[tool] = jsontext.digest(self.tools[tool])
        return self._exact_digests[tool]

    @cached_property
    def text_digest(self) -> str:
        """A digest of the instructions, prompts and templates just as they are, for the same purpose."""
        return jsontext.digest([self.instructions, list(self.prompts.values()), list(self.templates.values())])

    @cached_property
    def _exact_digests(self) -> dict[str, str]:
        return {}

    @cached_property
    def document(self) -> Object:
        """The form in which it is stored."""
        lists = {kind.plural: [storable(item) for item in self.of(kind).values()] for kind in Kind}
        optional = {"pages": self.pages, "info": self.info, "ambiguous": list(self.ambiguous)}
        return {**lists, "instructions": self.instructions, **{key: value for key, value in optional.items() if value}}

    @cached_property
    def digests(self) -> dict[tuple[Kind, str], str]:
        """The digest of each definition's normal form."""
        return {
            (kind, name): jsontext.digest(normalise(definition))
            for kind in Kind
            for name, definition in self.of(kind).items()
        }

    @cached_property
    def digest(self) -> str:
        """A digest that is equal for two snapshots exactly when there is no difference between them."""
        pages = [self.pages] if self.pages else []  # so that a snapshot without any keeps its stored digest
        return jsontext.digest([sorted(self.digests.items()), self.instructions, *pages])


class View(Struct, frozen=True, dict=True):
    """One kind of client, for which a server may honestly have other definitions. All of it comes from the host."""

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
