"""Builds the Cedar schema of what policies can read, in Cedar's JSON form. No I/O."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from etdi.core.config import ToolSettings
from etdi.core.jsontext import Object
from etdi.features.policy import request, values
from etdi.features.policy.request import CALL, READ
from etdi.features.policy.sections import SHAPES
from etdi.features.policy.values import Reads, Steps, below

Presence = Literal["required", "optional", "undeclared", "absent"]

_STRING, _LONG, _BOOLEAN = {"type": "String"}, {"type": "Long"}, {"type": "Boolean"}
_SCALARS = {"string": _STRING, "integer": _LONG, "number": _LONG, "boolean": _BOOLEAN}
_DEPTH = 4  # of a value that a policy reads whole; a recursive schema has no end


def record(attributes: Object) -> Object:
    return {"type": "Record", "attributes": attributes}


def _like(sample: Any) -> Object:
    """Derive a type from a value that etdi builds, so that the two cannot drift apart."""
    if isinstance(sample, dict):
        return record({key: _like(value) for key, value in sample.items()})
    if isinstance(sample, list | tuple):
        return {"type": "Set", "element": _STRING}
    return {str: _STRING, int: _LONG, bool: _BOOLEAN}[type(sample)]


_TIME = {"now": {"type": "Extension", "name": "datetime"}, "hour": _LONG, "minute": _LONG, "weekday": _LONG}
CONTEXT = {"time": record(_TIME), **{name: _like(msgspec.to_builtins(shape())) for name, shape in SHAPES.items()}}
PRINCIPAL = _like(request.principal("", {"name": ""}, ToolSettings(), None).attrs)
_PATH = dict.fromkeys(("path", "name", "extension"), _STRING)
_URL = {
    **dict.fromkeys(("scheme", "host", "path", "query"), _STRING),
    "port": _LONG,
    "ip": {"type": "Extension", "name": "ipaddr", "required": False},
}
RESOURCE = record(_PATH | _URL)
_ENTITIES = {
    "Tool": {"memberOfTypes": ["Server", "Provider"], "shape": PRINCIPAL},
    "Resource": {"memberOfTypes": ["Server"], "shape": PRINCIPAL},
    "Prompt": {"memberOfTypes": ["Server"], "shape": PRINCIPAL},
    "Path": {"memberOfTypes": ["Path"], "shape": record(_PATH)},
    "Url": {"memberOfTypes": ["Url", "Host", "Domain"], "shape": record(_URL)},
    "Name": {"shape": record({"name": _STRING})},
    **{kind: {} for kind in ("Server", "Provider", "Host", "Domain")},
}


def schema(actions: Iterable[str], arguments: Object) -> Object:
    """Build the whole schema. `arguments` is the type of `context.args`."""
    applies = {
        "principalTypes": ["Tool"],
        "resourceTypes": ["Path", "Url", "Name", "Server"],
        "context": record({"args": arguments, **CONTEXT}),
    }
    members = {name: {"memberOf": [{"id": CALL}], "appliesTo": applies} for name in actions}
    readers = applies | {"principalTypes": ["Tool", "Resource", "Prompt"]}  # a tool's `action` may be "read" too
    members[READ] = {"memberOf": [{"id": CALL}], "appliesTo": readers}
    return {"": {"entityTypes": _ENTITIES, "actions": {**members, CALL: {"appliesTo": applies}}}}


class ArgumentTypes:
    """One tool's input schema, read as types. What has no single Cedar type is left undeclared."""

    def __init__(self, definition: Object) -> None:
        self._root = definition.get("inputSchema")

    def type(self, reads: Reads) -> Object:
        """Return the Cedar type of the arguments that are read."""
        return self._type({**self._plain(self._root), "type": "object"}, reads, _DEPTH) or record({})

    def presence(self, steps: Steps) -> Presence:
        """Say whether calls have an argument. It is "undeclared" if the schema leaves that open."""
        node, required = self._plain(self._root), True
        for step in steps:
            properties = node.get("properties")
            if not isinstance(properties, dict):
                return "undeclared"
            if step not in properties:
                more = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if")
                return "undeclared" if any(node.get(key, False) is not False for key in more) else "absent"
            required &= isinstance(node.get("required"), list) and step in node["required"]
            node = self._plain(properties[step])
        return "required" if required else "optional"

    def may_be_fraction(self, steps: Steps) -> bool:
        node = self._plain(self._root)
        for step in steps:
            properties = node.get("properties")
            node = self._plain(properties.get(step) if isinstance(properties, dict) else None)
        return node.get("type") == "number"

    def _type(self, node: Object, reads: Reads, depth: int) -> Object | None:
        kind, properties, depth = node.get("type"), node.get("properties"), depth - (reads is True)
        if kind == "array" and depth >= 0:
            element = self._type(self._plain(node.get("items")), True, depth)
            return element and {"type": "Set", "element": element}
        if kind == "object" and isinstance(properties, dict) and depth >= 0:
            read = (key for key in properties if (reads is True or key in reads) and not values.SURROGATE.search(key))
            types = {key: self._type(self._plain(properties[key]), below(reads, key), depth) for key in read}
            return record({key: each for key, each in types.items() if each})
        return _SCALARS.get(kind) if isinstance(kind, str) else None

    def _plain(self, node: Any) -> Object:
        """Follow local references, and unwrap the alternatives that generators put around an optional value."""
        for _ in range(values.DEPTH):
            if not isinstance(node, dict):
                break
            choices = node.get("anyOf") or node.get("oneOf") or node.get("allOf")
            choices = [each for each in choices if each != {"type": "null"}] if isinstance(choices, list) else []
            if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
                node = self._root
                for step in reference.split("/")[1:]:
                    node = node.get(step) if isinstance(node, dict) else None
            elif len(choices) == 1 and "properties" not in node:
                node = choices[0]
            elif isinstance(kinds := node.get("type"), list):
                kinds = [kind for kind in kinds if kind != "null"]
                return {**node, "type": kinds[0] if len(kinds) == 1 else None}
            else:
                return node
        return {}
