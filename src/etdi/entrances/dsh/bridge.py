"""Answers the Bundle, in JSON lines.

A call passes three times: `check` at `tools/pre-execute`, `dispatch` after DSH's approval prompt, and `result`.
Only DSH asks the user. Its answer is stored as an approval, which the server's gate then spends.
"""

import json
import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from etdi.core import jsontext
from etdi.core.errors import UsageError, explain
from etdi.core.jsontext import Object
from etdi.core.operations import NeedsApproval, Operation, Outcome, Permit
from etdi.core.verdict import Code, Denial
from etdi.core.visible import visible, visible_json
from etdi.entrances.dsh.registry import UNWRAPPED, Registry
from etdi.entrances.dsh.servers import ServerMap
from etdi.features.approvals.requests import Approvals
from etdi.gate import Gate
from etdi.review import acceptance
from etdi.review.overview import Overview, is_waiting
from etdi.store.home import Home

VERSION = 1
_SETTLING_SECONDS = 20.0  # DSH starts the Bundle before its servers have connected
_CHANGED = Denial(Code.BASELINE_DRIFT, "The MCP tools changed while it waited. Ask the user what to do.")
_NOT_APPROVED = Denial(Code.APPROVAL_REJECTED, "It was rejected or cancelled in DSH, or nobody could be asked.")


class BundleRequest(Struct, frozen=True):
    op: Literal["observe", "check", "dispatch", "result", "page", "accept"]
    registry: Registry = Registry()
    call: str = ""
    tool: str = ""
    arguments: Any = None
    failed: bool = False
    changed: bool = False  # the Bundle's guard found the registry changed
    language: Literal["en", "zh"] = "en"
    fingerprint: str = ""


class _Open(Struct):
    """A call that passed `check`."""

    gate: Gate
    question: NeedsApproval
    dispatched: bool = False
    approval: str | None = None
    ticket: Permit | None = None


def _refusal(denial: Denial) -> Object:
    return {"kind": "deny", "reason": f"etdi blocked this call ({denial.code}). {denial.reason}"}


class Bridge:
    def __init__(self, home: Home) -> None:
        self._home, self._roster, self._approvals = home, ServerMap(home), Approvals(home)
        self._open: dict[str, _Open] = {}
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
        self._roster.update(request.registry, settled=settled)
        if request.op == "check":
            return self._check(request)
        if request.op == "dispatch":
            return self._dispatch(request)
        if request.op == "accept":
            acceptance.accept(self._home, None, request.fingerprint, host="dsh", by="dsh")
            self._roster.update(request.registry)
        return {} if request.op == "observe" else self._page(request)

    def _foresee(self, request: BundleRequest) -> tuple[Gate, NeedsApproval | Denial]:
        name, raw = self._roster.find(request.tool)
        gate, call = self._roster.gate(name), Operation.of({"name": raw, "arguments": request.arguments})
        return gate, gate.foresee(call, self._roster.standing(name))

    def _check(self, request: BundleRequest) -> Object:
        gate, verdict = self._foresee(request)
        if isinstance(verdict, Denial):
            return _refusal(verdict)
        self._open[request.call] = _Open(gate, verdict)
        if not verdict.asks:
            return {"kind": "allow"}
        call, why = verdict.facts.call, " ".join(ask.reason for ask in verdict.asks)
        gate.deny(call, Denial(Code.APPROVAL_REQUIRED, why))
        # DSH's approval card shows this text, and nothing else of the call.
        return {"kind": "ask", "reason": f"{visible(request.tool)} {visible_json(call.arguments)}\n{visible(why)}"}

    def _dispatch(self, request: BundleRequest) -> Object:
        checked = self._open.get(request.call)
        if checked is None or checked.dispatched:
            raise UsageError("the call was not checked first")
        checked.dispatched = True
        gate, verdict = self._foresee(request)
        if isinstance(verdict, Denial):
            return _refusal(verdict)
        facts, asked = verdict.facts, checked.question
        if (facts.definition, facts.call, verdict.asks) != (asked.facts.definition, asked.facts.call, asked.asks):
            return _refusal(gate.deny(facts.call, _CHANGED))
        if verdict.asks:
            checked.approval = self._approve(verdict)
        if gate.name.endswith(UNWRAPPED):  # it has no gateway, so this is its entrance
            ticket = gate.admit(facts.call, self._roster.standing(gate.name), approval=checked.approval)
            if not isinstance(ticket, Permit):
                return _refusal(ticket if isinstance(ticket, Denial) else gate.deny(facts.call, _CHANGED))
            checked.ticket = ticket
        return {"kind": "allow"}

    def _approve(self, question: NeedsApproval) -> str:
        approvals, unspent = self._approvals, [call.approval for call in self._open.values() if call.approval]
        with self._home.database.transaction():
            for approval in unspent:  # or `claim` would use up that of an equal call, still on its way to the gateway
                approvals.hand_over(approval, approval)
            while (answer := approvals.claim(question.facts, question.asks)).state != "pending":
                pass  # an answer from before is replaced by the one that the user has just given
            approvals.decide(answer.id, True, by="dsh", roles=self._home.config().user.roles)
            for approval in unspent:
                approvals.hand_over(approval, None)
        return answer.id

    def _result(self, request: BundleRequest) -> Object:
        if checked := self._open.pop(request.call, None):
            if checked.approval:
                self._approvals.withdraw(checked.approval)
            if checked.ticket:
                checked.gate.finish(
                    checked.ticket, Outcome(request.failed, "tool-error" if request.failed else "result")
                )
                checked.gate.flush()
            elif not checked.dispatched:
                checked.gate.deny(checked.question.facts.call, _CHANGED if request.changed else _NOT_APPROVED)
        return {}

    def _page(self, request: BundleRequest) -> Object:
        from etdi.ui.console.static_page import render

        records = Overview.read(self._home, "dsh").records
        html, fingerprint = render(
            self._home,
            host="dsh",
            language=request.language,
            public_names=self._roster.public_names(),
            registry_only={name for name in records if name.endswith(UNWRAPPED)},
        )
        return {
            "html": html,
            "fingerprint": fingerprint,
            "waiting": not records or any(map(is_waiting, records.values())),
        }
