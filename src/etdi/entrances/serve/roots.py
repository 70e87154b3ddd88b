"""Keeping a signed-in user's roots from a local server.

Roots name folders on the user's own machine. A server would take them for folders on the gateway's, and open those.
"""

from etdi.core.jsontext import Object
from etdi.wire import envelopes, messages
from etdi.wire.messages import CAPABILITIES, Request, member

LIST = "roots/list"
CHANGED = "notifications/roots/list_changed"


def without_roots(request: Request) -> Request:
    """Return the request without the `roots` capability, and without any answer that holds roots.

    Such an answer is dropped whether or not the server asked for it.
    """
    params: Object = {}
    meta: Object = {}
    if _has_roots(offered := member(request.params, "capabilities")) and request.method == "initialize":
        params["capabilities"] = _others(offered)
    if _has_roots(offered := member(request.meta, CAPABILITIES)):
        meta[CAPABILITIES] = _others(offered)
    answers = member(request.params, "inputResponses")
    if any(_has_roots(member(answers, key)) for key in answers):
        params["inputResponses"] = {key: answers[key] for key in answers if not _has_roots(member(answers, key))}
    if not (params or meta):
        return request
    edited = messages.parse(envelopes.edited(request, params, meta).line)
    assert isinstance(edited, Request)
    return edited


def _has_roots(members: Object) -> bool:
    return any(key.casefold() == "roots" for key in members)


def _others(capabilities: Object) -> Object:
    return {key: value for key, value in capabilities.items() if key.casefold() != "roots"}
