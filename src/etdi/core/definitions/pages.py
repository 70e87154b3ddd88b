"""The pages of MCP Apps: HTML that a tool's `_meta` names, and that the host reads as a resource and runs.

A page can call tools and write to the model, so it is reviewed and held to the baseline as a definition is.
"""

from typing import Any

from msgspec.structs import replace

from etdi.core import jsontext
from etdi.core.definitions.normalise import meta
from etdi.core.definitions.snapshot import Kind, Snapshot
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object

_SHOWN_CHARACTERS = 20_000  # a longer page is a bundle that nobody reads, so a review shows its digest
_FLAT_KEYS = ("ui/resourceUri", "openai/outputTemplate")  # the extension's older key, and ChatGPT's


def named_by(tool: Object) -> list[str]:
    """The URIs of the pages that a tool's definition names."""
    ui = meta(tool).get("ui")
    uris = [ui.get("resourceUri") if isinstance(ui, dict) else None, *map(meta(tool).get, _FLAT_KEYS)]
    return [uri for uri in uris if isinstance(uri, str)]


def named_in(tools: dict[str, Object]) -> list[str]:
    return list(dict.fromkeys(uri for tool in tools.values() for uri in named_by(tool)))


def describe(body: bytes, listed: Object | None) -> Object:
    """What the baseline holds of a page, from the result of reading it.

    `listed` is the `_meta` of its entry in `resources/list`, from which a host may also take its permissions.
    """
    try:
        result = jsontext.parse(body)
    except jsontext.BadJson as error:
        raise ServerError(f"the server's page cannot be read: {error}") from None
    if not isinstance(result, dict) or jsontext.has_case_twin(result, jsontext.folded("contents")):
        raise ServerError("the server's page is malformed")
    return {"contents": _shortened(result.get("contents")), **({"listed": listed} if listed else {})}


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_shortened(child) for child in value]
    if isinstance(value, str) and len(value) > _SHOWN_CHARACTERS:
        return {"characters": len(value), "digest": jsontext.digest(value)}
    return value


def comparable(current: Snapshot, accepted: Snapshot, requested: frozenset[str] = frozenset()) -> Snapshot:
    """`current` with the pages that count in a comparison with `accepted`.

    A page that could not be read counts as unchanged, since it is compared again whenever a host reads it. A tool may
    have been accepted without its page. That page counts only once it is among those that a host has `requested`.
    """
    pages = {}
    for name, tool in current.tools.items():
        is_new = current.digests[Kind.TOOL, name] != accepted.digests.get((Kind.TOOL, name))
        for uri in named_by(tool):
            if uri in accepted.pages:
                pages[uri] = current.pages.get(uri, accepted.pages[uri])
            elif uri in current.pages and (is_new or uri in requested):
                pages[uri] = current.pages[uri]
    return current if pages == current.pages else replace(current, pages=pages)
