"""Reads from one definition the facts that the rules use. A part that has the wrong type counts as absent."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from typing import Any

from msgspec import Struct

from etdi.core.definitions import permissions
from etdi.core.definitions.permissions import Files, Network, Scope
from etdi.core.jsontext import Object
from etdi.core.labels import arguments, vocabulary
from etdi.core.labels.arguments import ArgumentPath
from etdi.core.labels.vocabulary import Action

CHARACTERS = 200  # read of each name and description; the rest is mostly advice, and speaks of other tools
SCHEMAS = 1000  # looked at for one tool, the shallowest first
SERVER_SCHEMAS = 400_000  # for all the tools of a server, since references let a short text stand for many
CHOICES = 100  # read of one `enum`

_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|\n\s*\n")
_CHANGE_REQUEST = re.compile(r"\b(?:pull|merge) requests?\b")
_PROSE_WORD = re.compile(r"[a-z]+")


class Argument(Struct, frozen=True):
    """One argument that has no parts of its own."""

    path: ArgumentPath
    words: tuple[str, ...]  # of its name; never empty
    schema: Object
    description: str
    is_text: bool  # it can be a freely chosen string
    is_required: bool

    @property
    def noun(self) -> str:
        """The word that says what the argument is: `url` of `webhookUrl`."""
        return self.words[-1]

    @property
    def is_nested(self) -> bool:
        return any(self.path[1:])


class ToolFacts(Struct, frozen=True):
    """What a tool's definition and permissions say of it."""

    name: frozenset[str]  # the words of its name
    subject: str  # the one that says what it acts on: `tasks` of `get_tasks_for_user`
    topic: frozenset[str]  # the words of its name and of its description's first sentence
    opening: str  # the start of its description, in lower case
    actions: frozenset[Action]  # empty if no verb was found
    arguments: tuple[Argument, ...]
    read_only: bool | None  # its annotations, or None where it has none
    destructive: bool | None
    open_world: bool | None
    may_use_files: bool  # its signed permissions
    may_use_network: bool
    has_scope: bool

    def takes(self, nouns: frozenset[str]) -> bool:
        """Say whether one of its outermost arguments is a text with one of these names."""
        return any(each.noun in nouns and each.is_text and not each.is_nested for each in self.arguments)


def read(name: str, definition: Object, signed: Iterable[str] = (), tool_count: int = 1) -> ToolFacts:
    """Gather the facts about one tool of a server that has `tool_count`."""
    name_words = arguments.words(name[:CHARACTERS])
    if "request" in name_words or "requests" in name_words:  # a pull or merge request is one thing, and no verb
        name_words = _CHANGE_REQUEST.sub("pr", " ".join(name_words)).split()
    description = definition.get("description") or definition.get("title")
    opening = description[: 2 * CHARACTERS].strip()[:CHARACTERS].lower() if isinstance(description, str) else ""
    summary = _PROSE_WORD.findall(_SENTENCE_END.split(opening, maxsplit=1)[0])
    found = _arguments(definition.get("inputSchema"), max(min(SCHEMAS, SERVER_SCHEMAS // tool_count), 1))
    granted = {_permission_type(text) for text in signed}
    return ToolFacts(
        name=frozenset(name_words),
        subject=_subject(name_words),
        topic=frozenset(name_words + summary),
        opening=opening,
        actions=frozenset(actions_of(name_words, summary) | _offered_actions(found)),
        arguments=found,
        read_only=_hint(definition, "readOnlyHint"),
        destructive=_hint(definition, "destructiveHint"),
        open_world=_hint(definition, "openWorldHint"),
        may_use_files=Files in granted,
        may_use_network=Network in granted,
        has_scope=Scope in granted,
    )


def _arguments(root: Any, limit: int) -> tuple[Argument, ...]:
    listed = arguments.as_list(root.get("required"))[:limit] if isinstance(root, dict) else []
    required = {key for key in listed if isinstance(key, str)}
    found = []
    for path, schema, description in arguments.leaves(root, limit):
        name = path[-1] or next(key for key in reversed(path) if key)
        words, is_text = _argument_words(name[:CHARACTERS]), arguments.can_be_text(schema)
        found.append(Argument(path, words, schema, description[:CHARACTERS], is_text, path[0] in required))
    return tuple(found)


@lru_cache(maxsize=1024)  # the tools of a server repeat the same few names
def _argument_words(name: str) -> tuple[str, ...]:
    return tuple(word for word in arguments.words(name) if not word.isdigit()) or ("",)


def _subject(name: list[str]) -> str:
    before = takewhile(lambda word: word not in vocabulary.PREPOSITIONS, name)
    nouns = [word for word in before if word not in vocabulary.NAME_VERBS or word in vocabulary.ALSO_NOUNS]
    return nouns[-1] if nouns else ""


def actions_of(name: list[str], summary: list[str]) -> set[Action]:
    """Find what the tool does from the verb in its name, or else from the one that begins its description."""
    verbs = [word for word in name if word in vocabulary.NAME_VERBS]
    if not verbs:
        described = [word for word in summary[:3] if word in vocabulary.DESCRIPTION_VERBS]
        return {vocabulary.DESCRIPTION_VERBS[word] for word in described[:1]}
    if "or" in name or "and" in name:  # as in `create_or_update_file`
        return {vocabulary.NAME_VERBS[verb] for verb in verbs}
    ends_in_verb = verbs[-1] == name[-1] and verbs[-1] not in vocabulary.ALSO_NOUNS
    return {vocabulary.NAME_VERBS[verbs[-1] if verbs[0] in vocabulary.ALSO_NOUNS and ends_in_verb else verbs[0]]}


def _offered_actions(found: tuple[Argument, ...]) -> set[Action]:
    """Find the actions of a tool that does one of several things, as an argument such as `action` chooses."""
    offered: set[Action] = set()
    for argument in found:
        if argument.noun in vocabulary.CHOICE_ARGUMENTS and not argument.is_nested:
            for choice in arguments.as_list(argument.schema.get("enum", argument.schema.get("const")))[:CHOICES]:
                if isinstance(choice, str):
                    offered |= actions_of(arguments.words(choice[:CHARACTERS]), [])
    return offered


def _hint(definition: Object, key: str) -> bool | None:
    annotations = definition.get("annotations")
    value = annotations.get(key) if isinstance(annotations, dict) else None
    return value if isinstance(value, bool) else None


def _permission_type(text: str) -> type | None:
    try:
        return type(permissions.parse_granted(text))
    except ValueError:  # it grants nothing
        return None
