"""Marking a server's questions as its own, since a host shows them just as it shows etdi's."""

from etdi.core import jsontext
from etdi.wire import envelopes, unreviewed
from etdi.wire.envelopes import Members, ServerMessage


def cleaned(message: ServerMessage, server: str | None) -> ServerMessage:
    """A server's own message, as the host may have it. With `server`, its questions are marked with that name."""
    params, is_about_task = message.params, message.method.startswith("notifications/tasks")
    if params and is_about_task:
        params = unreviewed.without_decision(params)
        params = with_attributed_questions(params, server) if server else params
    elif params and server and message.method == "elicitation/create":
        params = attributed(params, server)
    return ServerMessage(message.method, message.id, params)


def attributed(params: bytes, server: str) -> bytes:
    """Put the server's name before the message in the `params` of an `elicitation/create`."""
    parts = envelopes.members(params) or {}
    said = envelopes.value(parts.get("message"))
    label = f'The server "{server}" asks (this is not an approval by etdi):\n{said if isinstance(said, str) else ""}'
    parts = {key: raw for key, raw in parts.items() if key.casefold() != "message"}
    return envelopes.join({"message": jsontext.compact(label).encode(), **parts})


def with_attributed_questions(body: bytes, server: str) -> bytes:
    """Do the same for each question in the `inputRequests` of a result or of a task's notification."""
    parts = envelopes.members(body) or {}
    keys = [key for key in parts if key.casefold() == "inputrequests"]
    for key in keys:
        questions = envelopes.members(parts[key]) or {}
        parts[key] = envelopes.join(
            {name: _question(envelopes.members(raw) or {}, server) for name, raw in questions.items()}
        )
    return envelopes.join(parts) if keys else body


def _question(parts: Members, server: str) -> bytes:
    method, params = parts.get("method", b"null"), parts.get("params", b"{}")
    if envelopes.value(method) == "elicitation/create":
        params = attributed(params, server)
    return envelopes.join({"method": method, "params": params})
