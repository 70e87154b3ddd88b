"""Lists the arguments that an input schema describes, however they are nested."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from etdi.core.jsontext import Object

ArgumentPath = tuple[str | None, ...]  # the keys that lead to an argument; None stands for each element of an array

_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_NESTING = ("anyOf", "oneOf", "allOf", "$ref", "items", "prefixItems", "properties")
_CHARACTERS = 500  # of a key or a reference
_TYPES = 7  # as many as JSON Schema has
_DEPTH = 32

_Pending = tuple[ArgumentPath, Any, Any, tuple[str, ...]]  # a path, its schema, a description, the references followed


def words(name: str) -> list[str]:
    """Split a name such as `outputPath` or `repo_path` into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)]


def leaves(root: Any, limit: int) -> Iterator[tuple[ArgumentPath, Object, str]]:
    """Yield each argument that has no parts, with its schema and the nearest description, the shallowest first.

    At most `limit` schemas are looked at. An argument comes once for each of its alternatives.
    """
    pending: deque[_Pending] = deque([((), root, "", ())])
    room = limit - 1
    while pending:
        path, schema, description, followed = pending.popleft()
        if not isinstance(schema, dict) or len(path) > _DEPTH or len(followed) > _DEPTH:
            continue
        description = schema.get("description", description)
        types = _types(schema)
        is_choice = "enum" in schema or "const" in schema
        is_plain = not any(map(schema.get, _NESTING)) and "array" not in types
        if any(path) and (is_choice or is_plain or "string" in types):
            yield path, schema, description if isinstance(description, str) else ""
        if not (is_choice or is_plain):
            parts = list(islice(_parts(root, (path, schema, description, followed)), room))
            pending += parts
            room -= len(parts)


def can_be_text(schema: Object) -> bool:
    """Say whether an argument that `leaves` found can be a freely chosen string."""
    is_choice = "enum" in schema or "const" in schema
    return not is_choice and "string" in (_types(schema) or ["string"])


def as_list(value: Any) -> list[Any]:
    """Read a keyword that may hold one value or several."""
    return value if isinstance(value, list) else [] if value is None else [value]


def escaped(key: str) -> str:
    """Write a key as one step of a JSON Pointer (RFC 6901)."""
    return key.replace("~", "~0").replace("/", "~1")


def _types(schema: Object) -> list[Any]:
    return as_list(schema.get("type"))[:_TYPES]


def _parts(root: Any, whole: _Pending) -> Iterator[_Pending]:
    path, schema, description, followed = whole
    for keyword in ("anyOf", "oneOf", "allOf"):
        for part in as_list(schema.get(keyword)):
            yield path, part, description, followed
    if isinstance(reference := schema.get("$ref"), str) and reference not in followed:
        yield path, _referenced(root, reference), description, (*followed, reference)
    for keyword in ("items", "prefixItems"):
        for item in as_list(schema.get(keyword)):
            yield (*path, None), item or {}, description, followed
    if "array" in _types(schema) and "items" not in schema and "prefixItems" not in schema:
        yield (*path, None), {}, description, followed
    if isinstance(properties := schema.get("properties"), dict):
        for key, part in properties.items():
            yield (*path, key), part if len(key) <= _CHARACTERS else None, "", followed


def _referenced(root: Any, reference: str) -> Any:
    if not reference.startswith("#") or len(reference) > _CHARACTERS:
        return None
    node = root
    for step in reference.split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
