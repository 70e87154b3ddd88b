"""Finds the arguments that say where a call's data goes."""

import re

from etdi.core.labels import arguments, vocabulary
from etdi.core.labels.tools import Argument, ToolFacts
from etdi.core.labels.values import Destination, DestinationKind
from etdi.core.labels.vocabulary import Action

_URL_FORMATS = ("uri", "url", "iri", "uri-reference")
_HOST_FORMATS = ("hostname", "idn-hostname", "ipv4", "ipv6")
_FILTER_WORDS = frozenset({"include", "exclude", "filter", "allowed", "blocked"})
_DESCRIBES_FILTER = re.compile(r"(?i)^filter|\bto filter\b")
_DESCRIBES_URL = re.compile(r"(?i)^(?:\S+ ){0,2}ur[li]s?\b(?!')|\bor (?:an? |the )?(?!data )(?:\S+ )?urls?\b")
_DESCRIBES_EMAIL = re.compile(r"(?i)\be-?mail")
_DESCRIBES_PERSON = re.compile(r"(?i)recipient|e-?mail address|phone number")


def addresses(tool: ToolFacts) -> list[Destination]:
    """Return the arguments that hold a URL or a host."""
    found = []
    for argument in tool.arguments:
        if argument.is_text and (kind := _address_kind(argument)) and not _is_filter(argument):
            found.append(_destination(argument, kind))
    if not found and any({"is", "url"} <= set(argument.words) for argument in tool.arguments):
        paths = [each for each in tool.arguments if each.is_text and each.noun in vocabulary.PATH_ARGUMENTS]
        return [_destination(path, DestinationKind.URL) for path in paths]  # a switch makes a URL of the path
    return found


def commands(tool: ToolFacts) -> list[Destination]:
    """Return the arguments that hold a command or code which the tool runs."""
    if tool.topic & vocabulary.SQL and "shell" not in tool.topic:
        return []
    if Action.RUN in tool.actions:
        speaks_of_code = tool.topic & (vocabulary.CODE | vocabulary.PAGES)
        nouns = vocabulary.CODE_ARGUMENTS if speaks_of_code else vocabulary.COMMAND_ARGUMENTS | {"code", "script"}
    elif not tool.actions and tool.name & vocabulary.CODE - {"code"}:  # named for its language, as `python` is
        nouns = vocabulary.CODE_ARGUMENTS
    elif tool.read_only or tool.actions == {Action.READ}:
        return []
    else:
        nouns = vocabulary.COMMAND_ARGUMENTS
    found = [each for each in tool.arguments if each.is_text and each.noun in nouns]
    return [_destination(each, DestinationKind.COMMAND) for each in found]


def scripts(tool: ToolFacts) -> list[Destination]:
    """Return the arguments that hold a script, for a tool that can run one in the page which it loads."""
    found = [each for each in tool.arguments if each.is_text and each.noun in vocabulary.SCRIPT_ARGUMENTS]
    return [_destination(each, DestinationKind.COMMAND) for each in found]


def recipients(tool: ToolFacts) -> list[Destination]:
    """Return the arguments that name a person to whom something is sent."""
    found = []
    for argument in tool.arguments:
        if argument.is_text and _is_recipient(argument):
            is_email = (
                argument.schema.get("format") == "email"
                or argument.noun in vocabulary.EMAIL_ARGUMENTS
                or _DESCRIBES_EMAIL.search(argument.description)
                or tool.topic & vocabulary.MAIL
            )
            found.append(_destination(argument, DestinationKind.EMAIL if is_email else DestinationKind.NAME))
    return found


def names(tool: ToolFacts) -> list[Destination]:
    """Return the arguments that name a place inside the server's service.

    A repository or a channel is the place, and an issue or a thread within it is not. But where a call need not name
    such a place or a recipient, whatever else it identifies decides where the data goes.
    """
    candidates = [each for each in tool.arguments if len(each.path) <= 3 and _can_be_name(each)]
    found = [each for each in candidates if _is_place(each)]
    people = [each for each in candidates if each.is_text and _is_recipient(each)]
    if not any(each.is_required and not each.is_nested for each in found + people):
        found += [each for each in candidates if each.noun in vocabulary.IDENTIFIERS or each.noun == "parent"]
    return [_destination(each, DestinationKind.NAME) for each in found]


def places(tool: ToolFacts) -> list[Destination]:
    """Return the arguments that name a repository, a channel or the like, if every call must give one."""
    found = [each for each in tool.arguments if not each.is_nested and _can_be_name(each) and _is_place(each)]
    is_required = any(each.is_required for each in found)
    return [_destination(each, DestinationKind.NAME) for each in found if is_required]


def merged(*groups: list[Destination]) -> tuple[Destination, ...]:
    """Join lists of destinations. An argument that is in several keeps its first kind."""
    by_pointer: dict[str, Destination] = {}
    for group in groups:
        for destination in group:
            by_pointer.setdefault(destination.pointer, destination)
    return tuple(by_pointer.values())


def _address_kind(argument: Argument) -> DestinationKind | None:
    declared = argument.schema.get("format")
    if argument.noun in vocabulary.URL_ARGUMENTS or declared in _URL_FORMATS:
        return DestinationKind.URL
    if argument.words[-2:] == ("connection", "string"):
        return DestinationKind.URL
    if argument.noun in vocabulary.HOST_ARGUMENTS or declared in _HOST_FORMATS:
        return DestinationKind.HOST
    if argument.noun == "domain" and argument.is_required:  # an optional one narrows a search
        return DestinationKind.HOST
    if argument.noun not in vocabulary.IDENTIFIERS and _describes_url(argument.description):
        return DestinationKind.URL
    return None


def _describes_url(description: str) -> bool:
    start = description.partition(". ")[0]
    return "ur" in start.lower() and _DESCRIBES_URL.search(start) is not None


def _is_filter(argument: Argument) -> bool:
    return not _FILTER_WORDS.isdisjoint(argument.words) or bool(_DESCRIBES_FILTER.search(argument.description))


def _is_recipient(argument: Argument) -> bool:
    if argument.words[0] in ("from", "sender", "author", "reply"):
        return False
    if not vocabulary.RECIPIENT_ARGUMENTS.isdisjoint(argument.words) or argument.schema.get("format") == "email":
        return True
    if argument.noun in vocabulary.EMAIL_ARGUMENTS or argument.words == ("to",):
        return True
    return argument.noun in vocabulary.PERSON_ARGUMENTS and bool(_DESCRIBES_PERSON.search(argument.description))


def _can_be_name(argument: Argument) -> bool:
    return argument.is_text or argument.schema.get("type") in ("integer", "number")


def _is_place(argument: Argument) -> bool:
    """Say whether the argument is named like `channel`, `channel_id` or `channelName`."""
    is_qualified = argument.noun in vocabulary.IDENTIFIERS or argument.noun in ("name", "path")
    words = argument.words[:-1] if is_qualified else argument.words
    if words == ("base",):
        return is_qualified  # alone, it is a branch
    if words == ("topic",):
        return argument.is_required  # an optional one is a heading
    return bool(words) and words[-1] in vocabulary.PLACE_ARGUMENTS


def _destination(argument: Argument, kind: DestinationKind) -> Destination:
    return Destination("".join("/*" if key is None else "/" + arguments.escaped(key) for key in argument.path), kind)
