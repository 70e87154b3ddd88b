"""The checks on a request's HTTP headers: where it comes from, what its body is, and whether the two agree."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from etdi.core.config.serve import Serve
from etdi.entrances.serve.refusal import Refusal
from etdi.wire import messages, mirror
from etdi.wire.greeting import STATELESS_VERSION
from etdi.wire.messages import BadMessage, HostMessage, Request

Headers = dict[str, str]  # by lower-case name

HEADER_MISMATCH = -32020
SESSION = "mcp-session-id"
VERSION = "mcp-protocol-version"

SESSION_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_SESSION_METHODS = ("initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")
_NO_SUCH_METHOD = "this protocol version has no such method"
_SINGLE = ("mcp-", "authorization", "host", "origin")
# The errors of 2026-07-28 that have an HTTP status of their own, whoever raises them.
_STATUS = {messages.METHOD_NOT_FOUND: 404, HEADER_MISMATCH: 400, -32021: 400, messages.UNSUPPORTED_VERSION: 400}


def read_headers(lines: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Collect the headers by name. Raises `Refusal` if one that a decision rests on is repeated."""
    headers: Headers = {}
    for raw_name, raw_value in lines:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        if name in headers:
            if name.startswith(_SINGLE):  # a proxy may have acted on the other one
                raise Refusal(400, "a header that must appear once is repeated", code=HEADER_MISMATCH)
            value = f"{headers[name]}, {value}"
        headers[name] = value
    return headers


def host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Site:
    """The host names and origins under which the gateway may be reached.

    A web page that reaches it under any other name has pointed its own name at the gateway (DNS rebinding).
    """

    def __init__(self, url: str, settings: Serve) -> None:
        names = ("localhost", "127.0.0.1", "[::1]", urlsplit(url).netloc, *settings.allowed_hosts)
        self._names = frozenset(map(host_name, names))
        self.origins = frozenset(origin.rstrip("/").lower() for origin in (url, *settings.allowed_origins))

    def check(self, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if host_name(host) not in self._names:
            raise Refusal(421, "the Host header is not a name of this gateway (serve.url, serve.allowed_hosts)")
        if origin is not None and origin not in self.origins and origin.partition("://")[2] != host:
            raise Refusal(403, "pages of that Origin may not use this gateway (serve.allowed_origins)")


def accepts(headers: Headers, media_type: str) -> bool:
    accepted = headers.get("accept", "*/*").lower()
    return media_type in accepted or "*/*" in accepted


def check_media(headers: Headers) -> None:
    """Raise `Refusal` unless the body is plain JSON, and the client accepts both kinds of response."""
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "the body must be application/json")
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "the body must not be compressed")
    if not (accepts(headers, "application/json") and accepts(headers, "text/event-stream")):
        raise Refusal(406, "the client must accept both application/json and text/event-stream")


def parse_body(headers: Headers, body: bytes) -> HostMessage:
    """Read a request's body. Raises `BadMessage`, which names a method that its era lacks before any bad params."""
    try:
        return messages.parse(body)
    except BadMessage as error:
        is_unknown = is_stateless(headers) and headers.get("mcp-method") in _SESSION_METHODS
        if is_unknown and error.code == messages.INVALID_PARAMS:
            raise BadMessage(messages.METHOD_NOT_FOUND, _NO_SUCH_METHOD, error.request) from None
        raise


def is_stateless(headers: Headers, message: HostMessage | None = None) -> bool:
    """Whether a request belongs to the stateless era.

    It is enough that the header or the body says so. Otherwise one of them could keep the other from being checked.
    """
    named = headers.get(VERSION)
    return (named is not None and named not in SESSION_VERSIONS) or (isinstance(message, Request) and message.stateless)


def check_stateless(headers: Headers, request: Request) -> None:
    """Raise `Refusal` unless a stateless request names a supported version, and its headers repeat its body."""
    version = request.meta.get(messages.VERSION)
    if not (isinstance(version, str) and isinstance(request.meta.get(messages.CAPABILITIES), dict)):
        reason = f"params._meta needs {messages.VERSION} and {messages.CAPABILITIES}"
        raise Refusal(400, reason, code=messages.INVALID_PARAMS)
    for name, expected in mirror.headers(version, request.method, request.params, {}).items():
        sent = headers.get(name)
        if sent != expected and (name != "mcp-name" or mirror.decoded(sent) != mirror.decoded(expected)):
            raise Refusal(400, f"the header {name} is missing, or does not match the body", code=HEADER_MISMATCH)
    if version != STATELESS_VERSION:
        versions = {"supported": [STATELESS_VERSION], "requested": version}
        raise Refusal(400, "Unsupported protocol version", code=messages.UNSUPPORTED_VERSION, data=versions)
    if request.method in _SESSION_METHODS:
        raise Refusal(404, _NO_SUCH_METHOD, code=messages.METHOD_NOT_FOUND)


def stateless_status(error_code: int | None) -> int:
    """Return the HTTP status for a reply with this JSON-RPC error code, or with none."""
    return _STATUS.get(error_code or 0, 200)
