"""Which requests use something that a server offers, and so must pass the gate."""

from etdi.core import jsontext
from etdi.core.definitions.snapshot import Kind
from etdi.core.operations import Operation
from etdi.wire.messages import LISTEN, Request, member


def operations_of(request: Request, headers: dict[str, str] | None) -> tuple[Operation, ...]:
    """The operations that a request asks for. Only a subscription can have more than one."""
    method, params = request.method, request.params
    if method == "tools/call":
        return (Operation.of(params, request.line, headers),)
    if method == "prompts/get":
        return (Operation.of(params, request.line, method=method, kind=Kind.PROMPT),)
    if method in ("resources/read", "resources/subscribe"):
        return (_on_resource(request, params["uri"]),)
    if method == "completion/complete":
        reference, typed = member(params, "ref"), {key: params[key] for key in ("argument", "context") if key in params}
        is_prompt = reference["type"] == "ref/prompt"
        name, kind = (reference["name"], Kind.PROMPT) if is_prompt else (reference["uri"], Kind.TEMPLATE)
        return (Operation(name, typed, request.meta, jsontext.digest(typed), method=method, kind=kind),)
    if method == LISTEN:
        uris = member(params, "notifications").get("resourceSubscriptions") or ()
        return tuple(_on_resource(request, uri) for uri in dict.fromkeys(uris))
    return ()


def _on_resource(request: Request, uri: str) -> Operation:
    arguments = {"uri": uri}
    return Operation(
        uri, arguments, request.meta, jsontext.digest(arguments), method=request.method, kind=Kind.TEMPLATE
    )
