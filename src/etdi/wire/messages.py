"""Reading a host's messages. They are sent on as they came, so each must have only one reading."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from etdi.core import jsontext, limits
from etdi.core.definitions.snapshot import View
from etdi.core.jsontext import Object

Id = str | int

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = (
    -32700,
    -32600,
    -32601,
    -32602,
    -32603,
)
UNSUPPORTED_VERSION = -32022

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
APPROVAL_STATE = "etdi-approval:"  # how a `requestState` of etdi's own starts

CANCELLED = "notifications/cancelled"
INITIALIZED = "notifications/initialized"
INITIALIZED_LINE = b'{"jsonrpc":"2.0","method":"notifications/initialized"}'
LISTEN = "subscriptions/listen"

_ENVELOPE = jsontext.folded("jsonrpc", "id", "method", "params", "result", "error")
_PARAMS = jsontext.folded(
    "name", "arguments", "_meta", "ref", "uri", "notifications", "task", "inputResponses", "requestState"
)
_CHECKED_METHODS = jsontext.folded(
    "initialize",
    "server/discover",
    "tools/list",
    "tools/call",
    "prompts/list",
    "prompts/get",
    "resources/templates/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "completion/complete",
    LISTEN,
)
_REFERENCE = jsontext.folded("type", "name", "uri")
_FILTER = jsontext.folded("resourceSubscriptions")


class BadMessage(Exception):
    """A message that etdi refuses, with the JSON-RPC code and, if it is known, the id of its request."""

    def __init__(self, code: int, reason: str, request: Id | None = None) -> None:
        super().__init__(f"etdi refused this message: {reason}")
        self.code = code
        self.request = request


class Request(Struct, frozen=True):
    id: Id
    method: str
    params: Object
    line: bytes

    @property
    def meta(self) -> Object:
        return member(self.params, "_meta")

    @property
    def stateless(self) -> bool:
        return VERSION in self.meta

    @property
    def identity(self) -> Object:
        """The part of `_meta` that every request of a stateless client repeats."""
        return identity_of(self.meta) if self.stateless else {}

    @property
    def view(self) -> View:
        """The view that a stateless request or an `initialize` names."""
        if self.method == "initialize":
            return View(str(self.params.get("protocolVersion", "")), member(self.params, "capabilities"))
        return View(str(self.meta.get(VERSION, "")), member(self.meta, CAPABILITIES))

    @property
    def resumes_approval(self) -> bool:
        state = self.params.get("requestState")
        return isinstance(state, str) and state.startswith(APPROVAL_STATE)


class Notification(Struct, frozen=True):
    method: str
    params: Object
    line: bytes


class Response(Struct, frozen=True):
    id: Id | None
    result: Any
    line: bytes


HostMessage = Request | Notification | Response


def identity_of(meta: Mapping[str, Any]) -> Object:
    return {key: meta[key] for key in (VERSION, CAPABILITIES, CLIENT_INFO) if key in meta}


def roots_in(message: HostMessage) -> list[str]:
    """The URIs of the roots that a message gives the server, as an answer in either era."""
    if isinstance(message, Response):
        answers = [message.result]
    elif "inputResponses" in message.params:
        answers = list(member(message.params, "inputResponses").values())
    else:
        return []
    lists = (
        answer["roots"] for answer in answers if isinstance(answer, dict) and isinstance(answer.get("roots"), list)
    )
    return [str(root.get("uri")) for roots in lists for root in roots if isinstance(root, dict)]


def host_name(message: HostMessage) -> str:
    """The name that a host gives itself in a request of either era, or "" if it gives none that is plain."""
    if not isinstance(message, Request):
        return ""
    name = (member(message.params, "clientInfo") or member(message.meta, CLIENT_INFO)).get("name")
    return name if isinstance(name, str) and re.fullmatch(r"[\w .-]{1,60}", name) else ""


def member(value: Any, key: str) -> Object:
    """The object under `key`, or an empty one where a peer sent anything else."""
    inner = value.get(key) if isinstance(value, dict) else None
    return inner if isinstance(inner, dict) else {}


def as_id(value: Any) -> Id | None:
    return value if type(value) in (str, int) else None


def encode(message: Object) -> bytes:
    return jsontext.compact({"jsonrpc": "2.0", **message}).encode()


def one_line(data: bytes) -> bytes:
    """Replace line ends with spaces. Some readers end a line at CR, and would find a second message there."""
    return data.replace(b"\r", b" ").replace(b"\n", b" ")


def parse(line: bytes) -> HostMessage:
    """Read one line of a host's. Raises `BadMessage` if a server could read it in another way than etdi does."""
    try:
        message = jsontext.parse(line)
    except jsontext.BadJson as error:
        code = INVALID_REQUEST if isinstance(error, jsontext.AmbiguousJson) else PARSE_ERROR
        raise BadMessage(code, str(error)) from None
    if not isinstance(message, dict):
        reason = "batches are not supported" if isinstance(message, list) else "it is not a JSON object"
        raise BadMessage(INVALID_REQUEST, reason)

    identity, method, params = as_id(message.get("id")), message.get("method"), member(message, "params")
    if problem := _problem(message, method, params):
        raise BadMessage(INVALID_REQUEST, problem, identity if "method" in message else None)
    if missing := _missing_subject(method, params):
        raise BadMessage(INVALID_PARAMS, f"{method} needs {missing}", identity)
    line = one_line(line.rstrip())
    if method is None:
        return Response(identity, message.get("result"), line)
    return Notification(method, params, line) if identity is None else Request(identity, method, params, line)


def _missing_subject(method: str | None, params: Object) -> str | None:
    """What an operation's request lacks for the gate to tell what it is about."""
    if method in ("tools/call", "prompts/get"):
        return None if isinstance(params.get("name"), str) else "a name, as a string"
    if method in ("resources/read", "resources/subscribe"):
        return None if isinstance(params.get("uri"), str) else "a uri, as a string"
    if method == "completion/complete":
        reference = member(params, "ref")
        key = {"ref/prompt": "name", "ref/resource": "uri"}.get(str(reference.get("type")))
        is_clear = key and isinstance(reference.get(key), str) and not jsontext.has_case_twin(reference, _REFERENCE)
        return None if is_clear else "a ref to one prompt or one resource"
    if method == LISTEN:
        wanted = member(params, "notifications")
        uris = wanted.get("resourceSubscriptions") or []
        is_clear = isinstance(uris, list) and all(isinstance(uri, str) for uri in uris)
        is_clear = is_clear and len(uris) <= limits.SUBSCRIPTIONS and not jsontext.has_case_twin(wanted, _FILTER)
        return None if is_clear else f"its resourceSubscriptions as a list of at most {limits.SUBSCRIPTIONS} strings"
    return None


def _problem(message: Object, method: Any, params: Object) -> str | None:
    """What is wrong with the envelope of a message, if anything."""
    if jsontext.has_case_twin(message, _ENVELOPE) or jsontext.has_case_twin(params, _PARAMS):
        return "it has keys that differ from others only in case"
    if message.get("jsonrpc") != "2.0":
        return 'it lacks "jsonrpc": "2.0"'
    if ("method" in message) + ("result" in message) + ("error" in message) != 1:
        return "it must have one of method, result and error"
    if "method" not in message:
        return None
    if not isinstance(method, str) or not isinstance(message.get("params"), dict | None):
        return "its method must be a string, and its params an object"
    if "id" in message and as_id(message["id"]) is None:
        return "its id must be a string or an integer"
    checked = _CHECKED_METHODS.get(method.strip().casefold())
    if not method.isprintable() or checked not in (None, method):
        return "its method is misspelt"
    if checked and "id" not in message:
        return f"{checked} needs an id"
    return None
