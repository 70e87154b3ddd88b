"""The checks on a call that a tool makes. The first that fails gives the code.

1. Depth.
2. Cycles.
3. The lists of allowed and denied chains.
4. Privilege.
5. Rate, by minute and by hour.

The host's own call has depth 1 and no caller, so only the first applies to it.
"""

from typing import NoReturn

from msgspec import Struct

from etdi.core.operations import ApprovalReason
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.chains.settings import Rules


class Window(Struct, frozen=True):
    """At most `limit` calls in any `seconds`."""

    seconds: int
    limit: int
    age: float | None  # of the oldest of the pair's last `limit` calls, if it has made that many


def verify_depth(rules: Rules, depth: int) -> None:
    # 1
    if depth > (most := rules.max_call_depth):
        _deny(Code.EXCESSIVE_CALL_DEPTH, f"Calls may be nested only {most} deep.", depth=depth, limit=most)


def verify(
    rules: Rules, tools: tuple[str, ...], ambiguous: frozenset[str], held: int, needed: int
) -> ApprovalReason | None:
    """Make checks 1 to 4. Returns a reason to ask a person, or raises `Denied`. Check 5 is `verify_rate`.

    `tools` runs from the host's call to this one. `held` is the calling tool's privilege, and `needed` the called
    one's.
    """
    verify_depth(rules, len(tools))
    caller, callee = tools[-2:]
    # 2
    if callee in tools[:-1] and not rules.allow_circular_calls:
        _deny(Code.CIRCULAR_DEPENDENCY_DETECTED, "This tool is already running further up the same chain of calls.")
    # 3
    if not rules.permits(caller, callee, ambiguous):
        hint = " Two servers offer a tool of one of their names, so a rule must name the server too."
        twins = any(tool.partition("/")[2] in ambiguous for tool in (caller, callee))
        _deny(Code.UNAUTHORIZED_TOOL_CHAINING, f"The calling tool may not call this one.{hint if twins else ''}")
    # 4
    if held >= needed:
        return None
    escalation, reason = rules.privilege_escalation_policy, f"A tool of privilege {held} called one of {needed}."
    if not escalation.allow_escalation:
        _deny(Code.PRIVILEGE_ESCALATION_ATTEMPT, reason)
    if not escalation.approvers:
        _deny(Code.PRIVILEGE_ESCALATION_ATTEMPT, f"{reason} That needs an approver, and none is named.")
    return ApprovalReason(reason, escalation.approvers)


def verify_rate(minute: Window, hour: Window) -> None:
    # 5
    for window, span in ((hour, "an hour"), (minute, "a minute")):
        if window.limit == 0 or (window.age is not None and window.age < window.seconds):
            reason = f"The calling tool has reached its limit of calls to this one, {window.limit} {span}."
            _deny(Code.RATE_LIMIT_EXCEEDED, reason, limit=window.limit, seconds=window.seconds)


def _deny(code: Code, reason: str, **detail: int) -> NoReturn:
    raise Denied(Denial(code, reason, detail))
