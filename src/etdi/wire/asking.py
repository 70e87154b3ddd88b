"""Getting a call approved: by the host's own prompt, by an approver who is watching, or later."""

import asyncio
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from etdi.core import jsontext
from etdi.core.definitions.snapshot import View
from etdi.core.errors import Refused, StoreError
from etdi.core.jsontext import Object
from etdi.core.operations import Caller, NeedsApproval, Permit
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.approvals import prompt
from etdi.features.approvals.requests import HOLD_SECONDS, Pending
from etdi.gate import Gate
from etdi.wire import envelopes, replies
from etdi.wire.envelopes import Reply
from etdi.wire.host import HostSide
from etdi.wire.messages import APPROVAL_STATE, Request, member

_KEY = "etdi/approval"
_ROUND = ("requestState", "inputResponses")
_POLL_SECONDS = 0.1


class Asker:
    def __init__(self, gate: Gate, host: HostSide) -> None:
        self._gate, self._host = gate, host
        self._approvals = gate.checks.approvals

    async def ask(self, request: Request, view: View, question: NeedsApproval) -> Reply | None:
        """Returns None once there is an answer for the gate to use, and otherwise the reply for the host."""
        facts, identity = question.facts, question.approval
        reason = (
            f"It needs approval. Ask the user to approve request {identity} in etdi, then make the same call again."
        )
        required = Denial(Code.APPROVAL_REQUIRED, reason, {"approval": identity})
        self._gate.deny(facts.call, required, facts.caller, question.record)
        pending, waits = Pending.of(identity, facts, question.asks), self._gate.home.config().approval
        can_prompt = self._can_prompt(view, question, pending)
        if can_prompt and request.stateless:
            state = _state({key: request.params[key] for key in _ROUND if key in request.params}, asked=True)
            self._approvals.hand_over(identity, state)
            asked = {_KEY: {"method": "elicitation/create", "params": prompt.form(pending)}}
            return replies.result(
                request, {"resultType": "input_required", "inputRequests": asked, "requestState": state}
            )
        try:
            if can_prompt:
                await self._prompt(pending, question, waits.prompt_seconds)
            if self._approvals.is_watched():
                await self._until_answered(identity, waits.wait_seconds, self._approvals.is_watched)
        except asyncio.CancelledError:
            self._approvals.withdraw(identity)
            self._gate.deny(
                facts.call,
                Denial(Code.APPROVAL_REJECTED, "It was cancelled while it waited."),
                facts.caller,
                question.record,
            )
            raise
        self._approvals.hold(identity, 0)
        return replies.denial(request, self._gate.name, required) if self._approvals.is_pending(identity) else None

    def _can_prompt(self, view: View, question: NeedsApproval, pending: Pending) -> bool:
        """The host of a nested call is a tool, which must not approve itself."""
        offered = view.capabilities.get("elicitation")
        has_forms = isinstance(offered, dict) and ("form" in offered or "url" not in offered)
        is_person = not question.facts.caller.is_tool and len(pending.chain) <= 1
        return (
            has_forms
            and view.protocol >= "2025-06-18"
            and is_person
            and pending.allows(self._roles(question.facts.caller))
        )

    def _roles(self, caller: Caller) -> tuple[str, ...]:
        return self._gate.home.config().user.roles if caller.roles is None else caller.roles

    async def _prompt(self, pending: Pending, question: NeedsApproval, seconds: float) -> None:
        """An approver elsewhere may answer first. A host that fails to ask leaves the request waiting."""
        self._approvals.hand_over(pending.id, os.urandom(16).hex())
        asking = asyncio.create_task(self._host.ask("elicitation/create", prompt.form(pending)))
        elsewhere = asyncio.create_task(self._until_answered(pending.id, seconds))
        try:
            await asyncio.wait([asking, elsewhere], return_when=asyncio.FIRST_COMPLETED)
            if asking.done() and asking.result() is not None:
                self._decide(pending.id, asking.result(), question.facts.caller)
        finally:
            asking.cancel()
            elsewhere.cancel()
        if self._approvals.is_pending(pending.id):
            self._approvals.hand_over(pending.id, None)

    async def _until_answered(self, identity: str, seconds: float, worth_it: Callable[[], bool] = lambda: True) -> None:
        renewal = 0.0
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._approvals.is_pending(identity) and worth_it():
                    if time.monotonic() >= renewal:
                        renewal = time.monotonic() + HOLD_SECONDS / 3
                        with suppress(StoreError):  # only what approvers are shown depends on it
                            self._approvals.hold(identity)
                    await asyncio.sleep(_POLL_SECONDS)

    def _decide(self, identity: str, answer: Any, caller: Caller) -> None:
        """Store the answer from the host's prompt. A no there also takes back a yes from elsewhere."""
        allowed, by = prompt.is_allowed(answer), caller.user or "the host's prompt"
        with suppress(Refused):  # someone else has answered
            self._approvals.decide(identity, allowed, by=by, roles=self._roles(caller))

    def end(self, identity: str) -> None:
        """Finish with a call that waited for an answer. If it did not use its approval, no later call may."""
        with suppress(StoreError):  # the approval then stays listed, and can be taken back
            self._approvals.void(identity)

    def resume(self, request: Request, caller: Caller) -> tuple[Request, str]:
        """For a retry that carries etdi's state: the request as the server should get it, and the approval's id."""
        state = request.params["requestState"]
        identity = self._approvals.find(state)
        if identity is None:
            raise Denied(
                Denial(Code.APPROVAL_REJECTED, "Its approval has expired or was used. Ask the user what to do.")
            )
        saved = json.loads(state.split(":", 2)[2])  # the store holds the hash of the whole, so this is etdi's own
        restored = {"requestState": saved.get("requestState")}
        if saved["asked"]:
            self._decide(identity, member(request.params, "inputResponses").get(_KEY), caller)
            restored["inputResponses"] = saved.get("inputResponses")
        return envelopes.edited(request, restored), identity

    def carry_over(self, ticket: Permit, reply: Reply) -> Reply:
        """If the server has questions of its own, the approval lasts through the answer to them."""
        parts = {} if reply.is_error else envelopes.members(reply.body) or {}
        if ticket.approval is None or envelopes.value(parts.get("resultType")) != "input_required":
            return reply
        state = _state({"requestState": envelopes.value(parts.get("requestState"))}, asked=False)
        self._approvals.carry_over(ticket.facts, ticket.asks, ticket.approval, state)
        return Reply(envelopes.join(parts | {"requestState": jsontext.compact(state).encode()}))


def _state(saved: Object, *, asked: bool) -> str:
    return f"{APPROVAL_STATE}{os.urandom(24).hex()}:{jsontext.compact({**saved, 'asked': asked})}"
