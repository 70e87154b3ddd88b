"""The form in which definitions are compared: all that is not a difference is taken out here."""

import base64
from typing import Any

from etdi.core import jsontext
from etdi.core.jsontext import Object

SIGNATURE = "etdi/signature"
TOKEN = "etdi/token"

_RENEWED_CLAIMS = {"iat", "nbf", "exp", "jti", "uti", "aio", "rh"}  # the last three are Entra's nonces
# The keywords of JSON Schema that hold schemas by name, and those that hold data.
SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
SCHEMA_DATA = {"const", "default", "enum", "examples"}
_EXECUTIONS = [None, {}, *({"taskSupport": word} for word in ("forbidden", "optional", "required"))]


def normalise(definition: Object) -> Object:
    """Return the form in which a definition is compared.

    It ignores how a number is written, the order of `required`, task support, and a renewed signature or token.
    """
    normal: Object = _numbers(_with_claims(definition, SIGNATURE, TOKEN))
    normal.pop("execution", None)
    for key in normal.keys() & {"inputSchema", "outputSchema"}:
        normal[key] = _schema(normal[key])
    return normal


def storable(definition: Object) -> Object:
    """Return the form in which a definition is stored. A tool's token is a credential, so only its claims are kept."""
    return _with_claims(definition, TOKEN)


def showable(definition: Object) -> Object:
    """Return the definition as a host may have it: without any text in a part that comparison skips."""
    if definition.get("execution") not in _EXECUTIONS:
        definition = _without(definition, "execution")
    if TOKEN in meta(definition):
        definition = {**definition, "_meta": _without(meta(definition), TOKEN)}
    return definition


def meta(definition: Object) -> Object:
    """A definition's `_meta`, or an empty object."""
    value = definition.get("_meta")
    return value if isinstance(value, dict) else {}


def _without(members: Object, key: str) -> Object:
    return {name: value for name, value in members.items() if name != key}


def _with_claims(definition: Object, *keys: str) -> Object:
    """Replace the JWTs under these keys of `_meta` with their lasting claims."""
    for key in keys:
        if isinstance(token := meta(definition).get(key), str):
            claims = _lasting_claims(token)
            if claims is not None or key == TOKEN:
                definition = {**definition, "_meta": {**meta(definition), key: {"claims": claims}}}
    return definition


def _lasting_claims(token: str) -> Object | None:
    """The claims of a JWT that stay the same when it is renewed, or None if it is malformed.

    They are not verified, which is enough to compare them. Another check finds out whether they are true.
    """
    try:
        header, payload, signature = token.split(".")
        if not (header + signature).replace("-", "").replace("_", "").isalnum():
            return None
        claims = jsontext.parse(base64.b64decode(payload + "=" * (-len(payload) % 4), b"-_", validate=True))
        return {name: value for name, value in claims.items() if name not in _RENEWED_CLAIMS}
    except (ValueError, AttributeError):
        return None


def _numbers(value: Any) -> Any:
    """Write whole floats as integers. 1.0 and 1 are one JSON number, and SDKs write either."""
    if isinstance(value, dict):
        return {key: _numbers(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_numbers(child) for child in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _schema(schema: Any) -> Any:
    """Sort each `required` of a JSON Schema, but not a key of that name in data or among the properties."""
    if isinstance(schema, list):
        return [_schema(child) for child in schema]
    if isinstance(schema, dict):
        return {key: _keyword(key, value) for key, value in schema.items()}
    return schema


def _keyword(key: str, value: Any) -> Any:
    if key == "required" and isinstance(value, list) and all(isinstance(name, str) for name in value):
        return sorted(value)
    if key in SCHEMA_MAPS and isinstance(value, dict):
        return {name: _schema(child) for name, child in value.items()}
    return value if key in SCHEMA_DATA else _schema(value)
