"""Finds the arguments of a tool that hold a path or an address, and those that no pointer covers. No I/O.

JSON Schema has no type for a path, so this is a guess from each argument's format, name and description. The guess
is used only to check a configuration, never to decide a call.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from etdi.core.jsontext import Object
from etdi.features.policy import pointers

ArgumentPath = tuple[str | None, ...]  # the keys that lead to an argument; None stands for each element of an array

SCHEMAS = 20_000  # looked at for one tool, the shallowest first

_FORMAT = re.compile(r"[ui]ri(-reference)?|url|(idn-)?hostname|ipv[46]|(\w+-)?path")
_PLACE_NAME = re.compile(
    r"\b((file|dir)?path(name)?|file( ?name)?|(work)?dir|director(y|ies)|folder|cwd"
    r"|ur[li]|href|host( ?name)?|domain|endpoint|webhook)s?( ?\d+| list)?$"
)
# These name a place in `move_file`, but a branch or a language elsewhere.
_VAGUE_NAME = re.compile(r"(source|src|destination|dest|dst|target|from|to|output|root|location|address|link)s?")
_PLACE_WORD = re.compile(r"\b(files?|director(y|ies)|folders?|paths?|urls?)\b", re.IGNORECASE)
_DESCRIBES_PLACE = re.compile(r"(the |an? )?((absolute|full|relative|local|file) )*(path|url) (of|to)\b", re.IGNORECASE)
_DESCRIBES_OTHER = re.compile(
    r"^(the |an? )?(\S+ ){0,3}(id|identifier)\b|^filter|\bto filter\b|JSON Pointer", re.IGNORECASE
)


def uncovered(definition: Object, configured: Iterable[str]) -> list[str]:
    """Return a JSON Pointer for each path or address argument of the tool that no `configured` one covers."""
    given = [pointers.tokens(pointer) for pointer in configured]
    missed = (
        location
        for location, schema in _text_arguments(definition.get("inputSchema"))
        if _is_place(location, schema, definition) and not any(_covers(tokens, location) for tokens in given)
    )
    return list(dict.fromkeys(map(_pointer, missed)))


def words(name: str) -> str:
    """Split a name such as `outputPath` or `repo_path` into lower-case words."""
    return " ".join(re.findall(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+", name)).lower()


def _text_arguments(root: Any) -> Iterator[tuple[ArgumentPath, Object]]:
    """Yield each argument that can be a freely chosen string, with its schema and the nearest description."""
    pending: deque[tuple[ArgumentPath, Any, Any, frozenset[str]]] = deque([((), root, "", frozenset())])
    for _ in range(SCHEMAS):
        if not pending:
            return
        location, schema, description, followed = pending.popleft()
        if not isinstance(schema, dict) or "enum" in schema or "const" in schema:
            continue
        description = schema.get("description", description)
        parts = [part for key in ("anyOf", "oneOf", "allOf") for part in _as_list(schema.get(key))]
        if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
            followed |= {reference}
            parts.append(_referenced(root, reference))
        items = [item for key in ("items", "prefixItems") for item in _as_list(schema.get(key))]
        properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
        pending += [(location, part, description, followed) for part in parts]
        pending += [((*location, None), item or {}, description, followed) for item in items]
        pending += [((*location, key), part, "", followed) for key, part in properties.items()]
        kinds = _as_list(schema.get("type"))
        if "array" in kinds and not items:
            pending.append(((*location, None), {}, description, followed))
        if any(location) and ("string" in kinds or not (kinds or parts or items or properties or reference)):
            yield location, {**schema, "description": description}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _referenced(root: Any, reference: str) -> Any:
    node = root if reference.startswith("#") else None
    for token in pointers.tokens(reference):
        node = node.get(token) if isinstance(node, dict) else None
    return node


def _is_place(location: ArgumentPath, schema: Object, definition: Object) -> bool:
    name, description = words([key for key in location if key][-1]), str(schema["description"] or "")
    if name.startswith(("include ", "exclude ")) or _DESCRIBES_OTHER.search(description):
        return False  # a filter or an id
    if _VAGUE_NAME.fullmatch(name) and _PLACE_WORD.search(description or _summary(definition)):
        return True
    return bool(
        _FORMAT.fullmatch(str(schema.get("format"))) or _PLACE_NAME.search(name) or _DESCRIBES_PLACE.match(description)
    )


def _summary(definition: Object) -> str:
    """Return the tool's name and the first sentence of its description."""
    return f"{words(definition['name'])} {str(definition.get('description', '')).partition('. ')[0]}"


def _covers(tokens: list[str], location: ArgumentPath) -> bool:
    """Say whether a pointer leads to the argument, or to a value that holds it. An index covers only one element."""
    for key in location:
        if tokens[:1] == ["*" if key is None else key]:
            tokens = tokens[1:]
        elif key is not None:
            break
    return not tokens


def _pointer(location: ArgumentPath) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in location if key is not None)
