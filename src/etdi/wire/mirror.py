"""The headers in which MCP 2026-07-28 repeats parts of a request, for routers to read."""

import base64
import re
from decimal import Decimal
from typing import Any

from etdi.core.config.remote import HEADER_NAME
from etdi.core.definitions.normalise import SCHEMA_DATA, SCHEMA_MAPS
from etdi.core.jsontext import Object
from etdi.core.verdict import Code, Denial
from etdi.wire.messages import member

ANNOTATION = "x-mcp-header"
Mirrors = dict[str, tuple[str, ...]]  # a header's name, and the path to its argument

HEADERS_DISAGREE = Denial(Code.ARGUMENTS_INVALID, "Its Mcp-Param headers do not match its arguments.")

_ENCODED = re.compile(r"=\?base64\?(.*)\?=")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")


def headers(version: str, method: str, params: Object, mirrors: Mirrors) -> dict[str, str]:
    """The headers that a stateless request to a remote server must carry."""
    found = {"mcp-protocol-version": encode(version), "mcp-method": encode(method)}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str) and method in _NAMED_BY:
        found["mcp-name"] = encode(name)
    for header, path in mirrors.items():
        value: Any = member(params, "arguments")
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str | int | float):
            found[f"Mcp-Param-{header}"] = encode(str(value).lower() if isinstance(value, bool) else str(value))
    return found


def encode(value: str) -> str:
    """Write a header value, in base64 unless it is plain ASCII."""
    looks_encoded = value.startswith("=?base64?") and value.endswith("?=")
    if value.isascii() and value.isprintable() and value == value.strip() and not looks_encoded:
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def declared(tool: Any) -> Mirrors | None:
    """The headers that a tool asks for, or None if an annotation breaks the rules. A client must then drop the tool."""
    found: Mirrors = {}
    taken: set[str] = set()
    # The path is None below any keyword but `properties`.
    pending: list[tuple[Any, tuple[str, ...] | None]] = [(member(tool, "inputSchema"), ())]
    while pending:
        schema, path = pending.pop()
        if isinstance(schema, list):
            pending += [(child, None) for child in schema]
        if not isinstance(schema, dict):
            continue
        if ANNOTATION in schema:
            name = schema[ANNOTATION]
            well_named = isinstance(name, str) and HEADER_NAME.fullmatch(name) and name.lower() not in taken
            if not (path and well_named and schema.get("type") in ("string", "integer", "boolean")):
                return None
            found[name] = path
            taken.add(name.lower())
        for keyword, inner in schema.items():
            if keyword in SCHEMA_MAPS and isinstance(inner, dict):
                base = path if keyword == "properties" else None
                pending += [(child, None if base is None else (*base, key)) for key, child in inner.items()]
            elif keyword not in SCHEMA_DATA:
                pending.append((inner, None))
    return found


def agree(headers: dict[str, str], tool: Object, arguments: object) -> bool:
    """Whether the `Mcp-Param-*` headers are those that the tool's schema asks for."""
    for name, path in (declared(tool) or {}).items():
        value = arguments
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if not _stands_for(headers.get(f"mcp-param-{name.lower()}"), value):
            return False
    return True


def _stands_for(sent: str | None, value: object) -> bool:
    text = decoded(sent)
    if isinstance(value, str | bool):
        return text == (value if isinstance(value, str) else str(value).lower())
    if isinstance(value, int | float):
        return text is not None and bool(_NUMBER.fullmatch(text)) and Decimal(text) == Decimal(str(value))
    return sent is None


def decoded(sent: str | None) -> str | None:
    """Read a header value. Returns None if it is missing or malformed."""
    if sent is None or not sent.isascii():
        return None
    try:
        return base64.b64decode(found[1], validate=True).decode() if (found := _ENCODED.fullmatch(sent)) else sent
    except ValueError:
        return None
