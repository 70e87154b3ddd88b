"""What a person is asked, and how their answer is read. No I/O."""

from typing import Any

from etdi.core.jsontext import Object
from etdi.core.visible import visible, visible_json
from etdi.features.approvals import numbers
from etdi.features.approvals.requests import Pending

# Not a boolean, which some hosts preselect as true.
_DECISION = {"type": "string", "title": "Decision", "enum": ["deny", "allow"]}


def lines(pending: Pending) -> list[str]:
    """Describe a call for a person. Foreign text appears only as JSON strings, so it cannot start a line of its own."""
    heading = [f"Server: {visible_json(pending.server)}", f"Tool: {visible_json(pending.tool)}"]
    if pending.user:
        heading.append(f"User: {visible_json(pending.user)}")
    if len(pending.chain) > 1:
        heading.append(f"Called through: {visible_json(pending.chain[:-1])}")
    heading += [f"Reason: {visible(reason)}" for reason in pending.reasons]
    return [*heading, f"Arguments: {visible(numbers.dumps(pending.arguments, indent=2), lines=True)}"]


def form(pending: Pending) -> Object:
    """Return the `params` of the `elicitation/create` that asks the host's user."""
    return {
        "message": "\n".join(["etdi: allow this one call?", *lines(pending)]),
        "requestedSchema": {"type": "object", "properties": {"decision": _DECISION}, "required": ["decision"]},
    }


def is_allowed(answer: Any) -> bool:
    """Whether the host's answer to `form` is a clear yes."""
    return (
        isinstance(answer, dict) and answer.get("action") == "accept" and answer.get("content") == {"decision": "allow"}
    )
