"""Puts the operations that are not tool calls into a policy's terms. No I/O.

They are a prompt, a completion, and the read of a resource or a subscription to it. Their principal is
`Prompt::"SERVER/NAME"` or `Resource::"SERVER/URI"`, and their action is `Action::"read"`.
"""

import posixpath
import re
from urllib.parse import unquote

from msgspec.structs import replace

from etdi.core import jsontext
from etdi.core.config import ToolSettings
from etdi.core.definitions.snapshot import Kind
from etdi.core.jsontext import Object
from etdi.core.operations import Operation
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.policy import pointers, request
from etdi.features.policy.request import Entity, Uid

COMPLETION = "completion/complete"
UNRESERVED = re.compile(r"%(2[DE]|3[0-9]|[46][1-9A-F]|[57][0-9A]|5F|7E)", re.IGNORECASE)  # needless escapes

_URI = re.compile(r"([^:/?#]+:)?(//[^/?#]*)?([^?#]*)(.*)", re.DOTALL)  # after RFC 3986, appendix B
_PLACE = re.compile(r"(file|https?):|[/\\~]|[a-z]:[/\\]", re.IGNORECASE)
_PADDING = "".join(map(chr, range(0x21)))  # what a URL parser drops from both ends


def principal(server: str, kind: Kind, name: str, settings: ToolSettings) -> Entity:
    """Make the principal for a prompt or a resource. It has a tool's attributes, so one rule can be about all three."""
    as_tool = request.principal(server, {"name": name, "annotations": {"readOnlyHint": True}}, settings, None)
    return replace(as_tool, uid=Uid("Prompt" if kind is Kind.PROMPT else "Resource", as_tool.uid.id))


def operation(kind: Kind, name: str, arguments: Object, *, is_completion: bool = False) -> Operation:
    """Make an operation as a gateway would, for the commands that try a policy out."""
    if is_completion:
        method = COMPLETION
    elif kind is Kind.TEMPLATE:
        method, arguments = "resources/read", {"uri": name}
    else:
        method = "prompts/get" if kind is Kind.PROMPT else "tools/call"
    return Operation(name, arguments, {}, jsontext.digest(arguments), method=method, kind=kind)


def validate(read: Operation) -> None:
    """Raise `Denied` unless policy can judge the operation. MCP allows only strings as a prompt's arguments."""
    if not pointers.is_usable(read.name):
        raise request.refusal(f"The name is longer than {pointers.CHARACTERS} characters, or is not valid Unicode.")
    if read.method == "prompts/get" and not (
        isinstance(read.arguments, dict) and all(isinstance(value, str | None) for value in read.arguments.values())
    ):
        raise Denied(Denial(Code.ARGUMENTS_INVALID, "The arguments of a prompt must be strings."))


def spellings(read: Operation) -> list[Operation]:
    """Return the operation as it was sent, and also with its URI normalised if that differs. Both must be permitted.

    Many servers parse a URI before they look it up, so `NOTES://a/b/../c` would get past a forbid on `notes://a/c`.
    """
    if not is_on_resource(read) or (uri := _normal(read.name)) == read.name:
        return [read]
    return [read, replace(read, name=uri, arguments={"uri": uri})]


def is_on_resource(read: Operation) -> bool:
    """Say whether it reads a resource or subscribes to one. A completion names only a template."""
    return read.kind is Kind.TEMPLATE and read.method != COMPLETION


def is_place(uri: str) -> bool:
    """Say whether a resource's URI names a file or a web address, so that rules about those apply to it."""
    return bool(_PLACE.match(uri))


def _normal(uri: str) -> str:
    """Drop padding, needless escapes and dot segments, and write the scheme in lower case."""
    text = UNRESERVED.sub(lambda escape: unquote(escape[0]), re.sub(r"[\t\r\n]", "", uri.strip(_PADDING)))
    parts = _URI.fullmatch(text)
    assert parts, "the pattern matches every text"
    scheme, authority, path, rest = parts.groups("")
    if path.startswith("/") and not {".", ".."}.isdisjoint(path.split("/")):
        ending = "/" if path.endswith(("/", "/.", "/..")) else ""
        path = posixpath.normpath(path).rstrip("/") + ending
    return scheme.lower() + authority + path + rest
