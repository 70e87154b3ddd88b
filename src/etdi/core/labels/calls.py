"""Fits a tool's inferred labels to one call, whose arguments can show that it does more or less than the tool can."""

import re
from typing import Any

from msgspec.structs import replace

from etdi.core.jsontext import Object
from etdi.core.labels import commands, tools, vocabulary
from etdi.core.labels.arguments import as_list, escaped, words
from etdi.core.labels.values import Destination, DestinationKind, Label, ToolLabels, destination_values, values_at
from etdi.core.labels.vocabulary import Action

_RELATIVE_PATH = re.compile(r"[\w.][^:\0-\x1f]*")
LOCAL_FILE = re.compile(r"(?i)(file://(localhost)?/|~?/|\./|[a-z]:[\\/])(?![/\\])[^\0-\x1f]*")
_WEB = re.compile(r"(?i)https?://")
_FILE = re.compile(r"(?i)\s*(view-source:)?file:")
_EMBEDS = re.compile(r"(?i)!\[|url\(|@import|<(img|link|script|iframe|object|embed|meta|svg)\b|<(?!a\b)\w+\s[^<>]*=")
_IDENTIFIER = re.compile(r"[\w.-]{1,40}")
_SMALL_NUMBERS = range(100)


def fitted(tool: ToolLabels, arguments: Object, definition: Object) -> ToolLabels:
    """Return the labels of one call to a tool."""
    if Label.EGRESS not in tool.labels:
        return _with_hidden_way_out(tool, arguments) if tool.is_query or tool.renders else tool
    code = destination_values(tool, arguments, DestinationKind.COMMAND)
    urls = destination_values(tool, arguments, DestinationKind.URL)
    if any(map(commands.uses_network, code)):
        tool = replace(tool, labels=tool.labels | {Label.UNTRUSTED})
    if any(map(_FILE.match, urls)):
        tool = replace(tool, labels=tool.labels | {Label.PRIVATE})
    kinds = {each.kind for each in tool.destinations}
    if kinds == {DestinationKind.NAME}:
        return _in_a_service(tool, arguments, definition)
    if kinds == {DestinationKind.URL} and urls and tool.reads_only and Label.PRIVATE in tool.labels:
        return _for_path_or_url(tool, urls, arguments)
    if tool.loads_page and not any(any(values_at(arguments, each.pointer)) for each in tool.destinations):
        return _sending_nothing(tool)  # it reloads, goes back, or picks a tab
    return tool


def _sending_nothing(tool: ToolLabels) -> ToolLabels:
    return replace(tool, labels=tool.labels - {Label.EGRESS}, destinations=())


def _with_hidden_way_out(tool: ToolLabels, arguments: Object) -> ToolLabels:
    """Find a statement that names another machine, or a document that loads something while it is rendered."""
    reaches_out = commands.statement_reaches_out if tool.is_query else _EMBEDS.search
    pointers = ("/" + escaped(key) for key in arguments)
    found = [pointer for pointer in pointers if any(map(reaches_out, values_at(arguments, pointer)))]
    if not found:
        return tool
    labels = tool.labels | {Label.EGRESS} | ({Label.UNTRUSTED} if tool.is_query else set())
    return replace(tool, labels=labels, destinations=tuple(Destination(at, DestinationKind.COMMAND) for at in found))


def _for_path_or_url(tool: ToolLabels, values: list[str], arguments: Object) -> ToolLabels:
    """Narrow the labels of a tool that reads both files and addresses to the kind that this call gives it.

    Where a URL is expected, `a.txt` may be a host, so only a full path counts as a file there.
    """
    expects_url = any(value and vocabulary.URL_ARGUMENTS.intersection(words(key)) for key, value in arguments.items())
    if all(LOCAL_FILE.fullmatch(each) or (not expects_url and _RELATIVE_PATH.fullmatch(each)) for each in values):
        return _sending_nothing(replace(tool, labels=tool.labels - {Label.UNTRUSTED}))
    if tool.reads_files and all(map(_WEB.match, values)):
        return replace(tool, labels=tool.labels - {Label.PRIVATE})
    return tool


def _in_a_service(tool: ToolLabels, arguments: Object, definition: Object) -> ToolLabels:
    """Drop `egress` from a call that chooses a reading action, or changes an item with no text of the model's."""
    choices = {key: value for key, value in arguments.items() if _is_offered(definition, key, value)}
    verbs = [word for key, value in choices.items() if key in vocabulary.CHOICE_ARGUMENTS for word in words(value)]
    if tools.actions_of(verbs, []) == {Action.READ}:
        return replace(_sending_nothing(tool), reads_only=True)
    doing = {*words(str(definition.get("name", ""))), *verbs}
    if doing.isdisjoint(vocabulary.AMENDING) or Action.ADD in map(vocabulary.NAME_VERBS.get, doing):
        return tool
    places = {each.pointer for each in tool.destinations}

    def holds_no_text(key: str, value: Any) -> bool:
        if "/" + escaped(key) in places:
            return isinstance(value, str | int) and bool(_IDENTIFIER.fullmatch(str(value)))
        return key in choices or (isinstance(value, int) and value in _SMALL_NUMBERS)

    return _sending_nothing(tool) if all(holds_no_text(*pair) for pair in arguments.items()) else tool


def _is_offered(definition: Object, key: str, value: Any) -> bool:
    """Whether an argument is one of the words that its schema lists."""
    schema: Any = definition
    for step in ("inputSchema", "properties", key, "enum"):
        schema = schema.get(step) if isinstance(schema, dict) else None
    return isinstance(value, str) and value in as_list(schema)
