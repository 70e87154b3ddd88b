"""The things that a call acts on, found in its arguments, and the permissions that bound them."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import unquote, urlsplit

from etdi.core.config import Config, ToolSettings
from etdi.core.definitions import permissions
from etdi.core.errors import ConfigError
from etdi.core.jsontext import Object
from etdi.core.operations import Operation, Signer
from etdi.features.policy import urls
from etdi.features.policy.request import Entity, Uid, path_entity, refusal
from etdi.features.policy.values import SURROGATE, member
from etdi.store import paths

COUNT = 1000
CHARACTERS = 16_384

_HOSTS = ("Host", "Domain")
_PLACE_SCHEME = re.compile(r"\s*(file|https?):", re.IGNORECASE)
_NO_SCHEME = re.compile(r"/[/\\]")  # to a URL parser, `//example.com/a` is an address


def normal(uid: Uid) -> Uid:
    """A place that the user wrote, in the form that resources have. Raises `ValueError`."""
    try:
        if uid.type == "Path":
            return Uid("Path", paths.normal(uid.id))
        return urls.readings(uid.id)[0].uid if uid.type == "Url" else Uid(uid.type, urls.host(uid.id))
    except ValueError as error:
        raise ValueError(f"{uid}: {error}") from None


class Resources:
    """Of one tool."""

    def __init__(
        self, config: Config, server: str, settings: ToolSettings, definition: Object, signer: Signer | None
    ) -> None:
        self._server = Entity(Uid("Server", server))
        self._places = [tokens(pointer) for pointer in settings.resources]
        self._names = [tokens(pointer) for pointer in settings.names]
        self._defaults = _defaults(definition.get("inputSchema"))
        # What the provider declared and what the user granted each bound the tool.
        grants = (signer.permissions if signer else (), config.server(server).permissions)
        self._grants = [_Grant(list(map(permissions.parse, grant))) for grant in grants]
        self._classification = settings.classification or ""
        self._patterns = [(_pattern(text), level) for text, level in reversed(config.policy.classifications.items())]

    @classmethod
    def of_read(cls, config: Config, server: str, operation: Operation) -> "Resources":
        """For an operation that is no tool call. A `file:` or web URI is a place, so rules about places apply to it."""
        is_place = operation.arguments == {"uri": operation.name} and _PLACE_SCHEME.match(operation.name)
        classification = config.tool(server, operation.name).classification
        return cls(
            config,
            server,
            ToolSettings(resources=("/uri",) if is_place else (), classification=classification),
            {},
            None,
        )

    def of(self, arguments: Object, names_places: bool) -> list[Entity]:
        """A call that names none acts on its server."""
        if not (self._places or self._names):
            return [self._server]
        arguments = self._defaults | arguments
        try:
            names, places = _gather(arguments, self._names), _gather(arguments, self._places)
            entities = [*map(_name, names), *(entity for text in places for entity in self._read(text, names_places))]
        except ValueError as error:
            raise refusal(f"Policy cannot tell what this call acts on: {error}.") from None
        if not all(grant.covers(entity) for entity in entities for grant in self._grants):
            raise refusal("A path or an address is outside the tool's permissions.")
        return entities or [self._server]

    def classification(self, resource: Entity) -> str:
        """The last pattern that matches the resource, or a folder or domain that holds it, wins."""
        for pattern, level in self._patterns:
            if any(fnmatchcase(uid.id, pattern.lower() if uid.type in _HOSTS else pattern) for uid in resource.lineage):
                return level
        return self._classification

    def _read(self, text: str, names_places: bool) -> list[Entity]:
        if paths.is_absolute(text) and not _NO_SCHEME.match(text):
            return list(map(path_entity, paths.readings(text)))
        if (is_file := text[:5].lower() == "file:") or urls.is_url(text):
            if _climbs(text):
                raise ValueError("a URL has more `..` than folders")
            return _file_url(text) if is_file else urls.readings(text)
        # Only the server knows what `notes/a.txt` or `example.com/a` means, so no rule about places could hold.
        if names_places or self._patterns or any(grant.folders or grant.hosts for grant in self._grants):
            raise ValueError("give a full path, or a URL with its scheme")
        return [_name(text)]


class _Grant:
    """A kind of permission that it lacks is not bounded. Only the tool knows if it writes, so any access counts."""

    def __init__(self, granted: list[permissions.Permission]) -> None:
        files = [each.path for each in granted if isinstance(each, permissions.Files)]
        # A path of another system's form holds nothing here, and still bounds the tool.
        self.folders = {Uid("Path", paths.normal(path) if paths.is_absolute(path) else "") for path in files}
        self.hosts = [each for each in granted if isinstance(each, permissions.Network)]

    def covers(self, resource: Entity) -> bool:
        if resource.uid.type == "Path" and self.folders:
            return not self.folders.isdisjoint(resource.lineage)
        if resource.uid.type == "Url" and self.hosts:
            host, port = resource.attrs["host"], resource.attrs["port"]
            return any(
                (host.endswith(each.host[1:]) if each.host.startswith("*.") else host == each.host.strip("[]"))
                and each.port in (None, port)
                for each in self.hosts
            )
        return True


def tokens(pointer: str) -> list[str]:
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def _defaults(schema: Any) -> Object:
    """A server acts on an argument's default where the call leaves it out."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    declared = properties.items() if isinstance(properties, dict) else ()
    return {name: each["default"] for name, each in declared if isinstance(each, dict) and "default" in each}


def _gather(arguments: Object, pointers: list[list[str]]) -> list[str]:
    texts = list(dict.fromkeys(text for steps in pointers for text in _follow(arguments, steps)))
    if len(texts) > COUNT:
        raise ValueError(f"it names more than {COUNT} resources")
    if any(len(text) > CHARACTERS or SURROGATE.search(text) for text in texts):
        raise ValueError(f"a resource is longer than {CHARACTERS} characters, or is not valid Unicode")
    return texts


def _follow(value: Any, steps: list[str]) -> Iterator[str]:
    """A JSON Pointer, except that at an array any step but an index applies to every element."""
    if isinstance(value, list):
        if steps and steps[0].isdecimal():
            value, steps = value[int(steps[0]) :][:1], steps[1:]
        elif steps and steps[0] == "*":
            steps = steps[1:]
        for item in value:
            yield from _follow(item, steps)
    elif isinstance(value, dict) and steps:
        if member(value, steps[0]):
            yield from _follow(value[steps[0]], steps[1:])
    elif type(value) in (str, int) and not steps:
        yield str(value)
    elif value is not None:
        raise ValueError("a resource is not a string")


def _name(text: str) -> Entity:
    return Entity(Uid("Name", text), {"name": text})


def _climbs(url: str) -> bool:
    """To a file server, `ab://x/../../secret` is the relative path `secret`."""
    top = url.partition("/")[0]
    spellings = {each for text in (url, unquote(url)) for each in (text, text.replace("\\", "/")) if ".." in each}
    return any(posixpath.normpath(text).partition("/")[0] != top for text in spellings)


def _file_url(text: str) -> list[Entity]:
    try:
        parts = urlsplit(text)
    except ValueError:
        parts = None
    if not parts or parts.netloc.lower() not in ("", "localhost") or any(mark in text for mark in "?#\t\r\n"):
        raise ValueError("a file URL has a host, a query or a fragment")
    path = parts.path[1:] if parts.path[2:3] == ":" else parts.path  # /C:/notes
    if not (parts.path.startswith("/") and paths.is_absolute(path)):
        raise ValueError("a file URL does not hold a full path")
    return list(map(path_entity, paths.readings(path)))


def _pattern(text: str) -> str:
    if paths.is_absolute(text):
        return paths.normal(text)
    if not urls.is_url(text) or "*" in text:
        return text
    try:
        return normal(Uid("Url", text)).id
    except ValueError as error:
        raise ConfigError(f"etdi.toml: policy.classifications: {error}") from None
