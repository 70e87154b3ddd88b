"""Answers the Bundle's requests, which come as lines of JSON.

The Bundle asks three times about a call: `check` at DSH's `tools/pre-execute`, `dispatch` after DSH's approval prompt,
and `result` when it has ended. Only DSH asks the user. The answer is stored as an approval, which the server's gate
then uses up.
"""

import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from etdi.core import jsontext
from etdi.core.config.file import UNWRAPPED
from etdi.core.errors import UsageError, explain
from etdi.core.jsontext import Object
from etdi.core.operations import Operation, Outcome
from etdi.core.verdict import Code, Denial
from etdi.core.visible import visible, visible_json
from etdi.entrances.dsh.registry import Registry
from etdi.entrances.dsh.servers import ServerMap
from etdi.features.approvals.requests import Approvals
from etdi.gate import Gate
from etdi.gate.context import CallContext, Permit
from etdi.review import acceptance
from etdi.review.overview import Overview, is_waiting
from etdi.store.home import Home

VERSION = 1
_SETTLING_SECONDS = 20.0  # DSH starts the Bundle before its servers have connected
_CHANGED = Denial(Code.BASELINE_DRIFT, "The MCP tools changed while it waited.", advice="Ask the user what to do.")
_NEW_REASON = Denial(
    Code.APPROVAL_REQUIRED, "It now needs an approval that the user was not asked for. Make the call again.", advice=""
)
_NOT_APPROVED = Denial(Code.APPROVAL_REJECTED, "It was rejected or cancelled in DSH, or nobody could be asked.")


class BundleRequest(Struct, frozen=True):
    """One line from the Bundle. Which fields it has depends on `op`."""

    op: Literal["observe", "check", "dispatch", "result", "page", "accept"]
    registry: Registry = Registry()
    call: str = ""
    tool: str = ""
    arguments: Any = None
    failed: bool = False
    changed: bool = False  # the Bundle's guard found the registry changed
    language: Literal["en", "zh"] = "en"
    fingerprint: str = ""


class _OpenCall(Struct):
    """A call that has passed `check`, and has not ended yet."""

    gate: Gate
    call: CallContext
    dispatched: bool = False
    approval: str | None = None
    permit: Permit | None = None


def _refusal(denial: Denial) -> Object:
    return {"kind": "deny", "reason": f"etdi blocked this call ({denial.code}). {denial.reason}"}


class Bridge:
    """Serves one Bundle.

    `render` makes the HTML of DSH's settings page, and returns it with the fingerprint of what it shows.
    """

    def __init__(self, home: Home, render: Callable[..., tuple[str, str]]) -> None:
        self._render = render
        self._home, self._servers, self._approvals = home, ServerMap(home), Approvals(home)
        self._open: dict[str, _OpenCall] = {}
        self._started = time.monotonic()

    def serve(self, lines: Iterable[bytes]) -> Iterator[str]:
        for line in lines:
            message = json.loads(line)
            try:
                if message["version"] != VERSION:
                    raise UsageError("the Bundle is from another version of etdi, and the user must protect DSH again")
                reply: Object = {"value": self._answer(msgspec.convert(message, BundleRequest))}
            except Exception as error:
                logging.getLogger("etdi").debug("the Bundle's request failed", exc_info=True)
                reply = {"error": explain(error)}
            yield jsontext.compact({"id": message["id"], **reply})

    def _answer(self, request: BundleRequest) -> Object:
        if request.op == "result":
            return self._result(request)
        settled = request.op not in ("observe", "page") or time.monotonic() - self._started > _SETTLING_SECONDS
        self._servers.update(request.registry, settled=settled)
        if request.op == "check":
            return self._check(request)
        if request.op == "dispatch":
            return self._dispatch(request)
        if request.op == "accept":
            acceptance.accept(self._home, None, request.fingerprint, host="dsh", by="dsh")
            self._servers.update(request.registry)
        return {} if request.op == "observe" else self._page(request)

    def _dry_run(self, request: BundleRequest) -> tuple[Gate, CallContext | Denial]:
        name, raw = self._servers.find(request.tool)
        gate, operation = self._servers.gate(name), Operation.of({"name": raw, "arguments": request.arguments})
        return gate, gate.dry_run(operation, self._servers.comparison(name))

    def _check(self, request: BundleRequest) -> Object:
        """Tell DSH to allow a call, deny it, or ask the user. Nothing is used up yet."""
        gate, call = self._dry_run(request)
        if isinstance(call, Denial):
            return _refusal(call)
        self._open[request.call] = _OpenCall(gate, call)
        if not call.reasons:
            return {"kind": "allow"}
        why = " ".join(call.shown(reason.reason) for reason in call.reasons)
        gate.deny(call, Denial(Code.APPROVAL_REQUIRED, why, advice=""))
        # DSH's approval card shows this text, and nothing else of the call.
        shown = f"{visible(request.tool)} {visible_json(call.shown(call.operation.arguments))}"
        return {"kind": "ask", "reason": f"{shown}\n{visible(why)}"}

    def _dispatch(self, request: BundleRequest) -> Object:
        """Check a call again just before DSH sends it, as things may have changed while the user was asked."""
        checked = self._open.get(request.call)
        if checked is None or checked.dispatched:
            raise UsageError("the call was not checked first")
        checked.dispatched = True
        gate, call = self._dry_run(request)
        if isinstance(call, Denial):
            return _refusal(call)
        asked = checked.call
        if (call.definition, call.operation) != (asked.definition, asked.operation):
            return _refusal(gate.deny(call, _CHANGED))
        if any(reason not in asked.reasons for reason in call.reasons):  # as after another call has read private data
            return _refusal(gate.deny(call, _NEW_REASON))
        if call.reasons:
            checked.approval = self._approvals.grant(call, by="dsh", roles=call.config.user.roles)
        if gate.name.endswith(UNWRAPPED):  # no gateway will see this call, so it is admitted here
            verdict = gate.admit(call.operation, self._servers.comparison(gate.name), approval=checked.approval)
            if not isinstance(verdict, Permit):
                return _refusal(verdict if isinstance(verdict, Denial) else gate.deny(call, _CHANGED))
            checked.permit = verdict
        return {"kind": "allow"}

    def _result(self, request: BundleRequest) -> Object:
        """Record how a call ended, and withdraw its approval if no gateway has used it."""
        if checked := self._open.pop(request.call, None):
            if checked.approval:
                self._approvals.withdraw(checked.approval)
            if checked.permit:
                outcome = Outcome(request.failed, "tool-error" if request.failed else "result")
                checked.gate.finish(checked.permit, outcome)
                checked.gate.flush()
            elif not checked.dispatched:
                checked.gate.deny(checked.call, _CHANGED if request.changed else _NOT_APPROVED)
        return {}

    def _page(self, request: BundleRequest) -> Object:
        states = Overview.read(self._home, "dsh").states
        html, fingerprint = self._render(
            self._home,
            host="dsh",
            language=request.language,
            public_names=self._servers.public_names(),
            registry_only={name for name in states if name.endswith(UNWRAPPED)},
        )
        return {
            "html": html,
            "fingerprint": fingerprint,
            "waiting": not states or any(map(is_waiting, states.values())),
        }
