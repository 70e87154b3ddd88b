"""Made-up arguments with which a trial calls a server's tools. No I/O."""

import re
from typing import Any

from etdi.core.jsontext import Object

HOST = "etdi-trial.invalid"  # a server that asks for this host goes to any address that it is given
FILE = "etdi-trial.txt"

_VALUES = 200  # in one call's arguments, however the schema nests
_URL = re.compile(r"ur[li]s?$|href|website", re.IGNORECASE)
_FOLDER = re.compile(r"repo(sitory)?_?path|dir(ectory)?(_?path)?$|folder|cwd", re.IGNORECASE)
_FILE = re.compile(r"paths?$|file(_?name)?s?$", re.IGNORECASE)
_PLAIN: Object = {"integer": 1, "number": 1, "boolean": False, "null": None}


class Samples:
    """Fills in one tool's required arguments. Paths lead into `folder`."""

    def __init__(self, tool: Object, folder: str) -> None:
        self._root, self._folder, self._left = tool.get("inputSchema"), folder, _VALUES
        self.has_url = self.has_path = False
        arguments = self._value("", self._root)
        self.arguments: Object = arguments if isinstance(arguments, dict) else {}

    def _value(self, name: str, schema: Any) -> Any:
        self._left -= 1
        if self._left < 0 or not isinstance(schema, dict):
            return None
        if isinstance(reference := schema.get("$ref"), str):
            node = self._root
            for key in reference.split("/")[1:]:
                node = node.get(key) if isinstance(node, dict) else None
            return self._value(name, node)
        if "const" in schema or _items(schema.get("enum")):
            return schema["const"] if "const" in schema else schema["enum"][0]
        if choices := _items(schema.get("anyOf")) or _items(schema.get("oneOf")):
            return self._value(name, choices[0])
        kind = str((_items(schema.get("type")) or [schema.get("type", "string")])[0])
        if kind == "object":
            properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
            required = map(str, _items(schema.get("required"))[:_VALUES])
            return {key: self._value(key, properties.get(key, {})) for key in required}
        if kind == "array":
            return [self._value(name, schema.get("items", {}))]
        return schema.get("minimum") or _PLAIN[kind] if kind in _PLAIN else self._text(name, schema)

    def _text(self, name: str, schema: Object) -> str:
        if _URL.search(name) or schema.get("format") in ("uri", "url"):
            self.has_url = True
            return f"https://{HOST}/"
        if _FOLDER.search(name) or _FILE.search(name):
            self.has_path = True
            return self._folder if _FOLDER.search(name) else f"{self._folder}/{FILE}"
        return "example"


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
