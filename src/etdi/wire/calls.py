"""Taking a `tools/call` through the gate to the server."""

import asyncio
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Kind
from etdi.core.errors import explain
from etdi.core.operations import CALL_TOKEN, Caller, NeedsApproval, Operation, Outcome, Permit
from etdi.core.verdict import Code, Denial, Denied
from etdi.gate import Gate
from etdi.wire import envelopes, replies
from etdi.wire.envelopes import Reply
from etdi.wire.forwarder import Forwarder, withholding
from etdi.wire.host import HostSide
from etdi.wire.lister import is_wrong_version
from etdi.wire.messages import Request
from etdi.wire.outcomes import Outcomes
from etdi.wire.watch import Watch

if TYPE_CHECKING:
    from etdi.wire.asking import Asker


class Calls:
    def __init__(self, gate: Gate, host: HostSide, forwarder: Forwarder, outcomes: Outcomes) -> None:
        self._gate, self._host, self._forwarder, self._outcomes = gate, host, forwarder, outcomes
        self.running = 0
        self.asking: set[asyncio.Task[Any] | None] = set()

    @cached_property
    def _asker(self) -> "Asker":
        from etdi.wire.asking import Asker

        return Asker(self._gate, self._host)

    def hurry(self, request: Request, watch: Watch, otherwise: Callable[[], None]) -> None:
        """Serve a call with no task, which halves its cost, if the server's list is the same as before."""
        entry = self._host.open[request.id]
        calls: list[Operation] = []

        def confirmed(standing: Comparison | None) -> None:
            if self._host.open.get(request.id) is not entry:  # cancelled
                return
            if standing is None or not calls or request.resumes_approval or self._gate.standings.config.slow:
                otherwise()
            elif isinstance(verdict := self._gate.admit(calls[0], standing, entry.caller), Permit):
                self._dispatch(request, watch, verdict)
            elif isinstance(verdict, Denial):
                self._host.reply(request, replies.denial(request, self._gate.name, verdict))
            else:
                otherwise()

        watch.confirm(lambda: calls.append(Operation.of(request.params, request.line)), confirmed)

    async def serve(self, request: Request, watch: Watch) -> Reply | None:
        """Returns etdi's own reply, or None if the server's will follow."""
        call, caller, approval = Operation.of(request.params, request.line), self._host.open[request.id].caller, None
        started = time.monotonic()
        try:
            if request.resumes_approval:
                request, approval = self._asker.resume(request, caller)
            while True:
                standing = await watch.recheck(Kind.TOOL, afresh=approval is not None)
                verdict = await self._admit(call, standing, caller, approval)
                if not isinstance(verdict, NeedsApproval):
                    break
                if approval and time.monotonic() - started >= self._gate.standings.config.approval.valid_seconds:
                    self._gate.checks.approvals.withdraw(verdict.approval)  # the last one expired unanswered
                    raise Denied(Denial(Code.APPROVAL_REJECTED, "Nobody answered in time. Ask the user what to do."))
                if reply := await self._ask(request, watch, verdict):
                    return reply
                approval = verdict.approval
        except Denied as denied:
            verdict = self._gate.deny(call, denied.denial, caller)
        except Exception as error:
            verdict = self._gate.deny(call, watch.standing().block or Denial.failure(explain(error)), caller)
            if is_wrong_version(error):
                raise
        finally:
            if approval:
                self._asker.end(approval)
        if isinstance(verdict, Denial):
            return replies.denial(request, self._gate.name, verdict)
        self._dispatch(request, watch, verdict)
        return None

    async def _admit(
        self, call: Operation, standing: Comparison, caller: Caller, approval: str | None
    ) -> Permit | NeedsApproval | Denial:
        if not self._gate.standings.config.slow:
            return self._gate.admit(call, standing, caller, approval)

        def unused(done: "asyncio.Future[Permit | NeedsApproval | Denial]") -> None:
            if not done.cancelled() and isinstance(ticket := done.result(), Permit):
                self._outcomes.finish(ticket, Outcome(True, "cancelled"))

        deciding = asyncio.get_running_loop().run_in_executor(None, self._gate.admit, call, standing, caller, approval)
        try:
            return await asyncio.shield(deciding)
        except asyncio.CancelledError:
            deciding.add_done_callback(unused)
            raise

    async def _ask(self, request: Request, watch: Watch, question: NeedsApproval) -> Reply | None:
        self.asking.add(task := asyncio.current_task())
        try:
            return await self._asker.ask(request, watch.lister.view, question)
        finally:
            self.asking.discard(task)

    def _dispatch(self, request: Request, watch: Watch, ticket: Permit) -> None:
        def ended(reply: Reply) -> None:
            self.running -= 1
            if withholding(watch) and not reply.own:
                self._outcomes.finish(ticket, Outcome(True, "withheld", len(reply.body)))
            else:
                self._outcomes.replied(ticket, request, reply)

        def before(reply: Reply) -> Reply:
            ended(reply)  # so that the call's token is dead, and its labels count, before the host knows
            return self._asker.carry_over(ticket, reply) if ticket.approval and request.stateless else reply

        def cancelled() -> None:
            self.running -= 1
            self._outcomes.finish(ticket, Outcome(True, "cancelled"))

        if ticket.token:
            request = envelopes.edited(request, {}, {CALL_TOKEN: ticket.token})
        self.running += 1
        self._host.open[request.id].on_cancel = cancelled
        if ticket.token or ticket.approval:
            self._forwarder.forward(request, watch, before=before)
        else:
            self._forwarder.forward(request, watch, after=ended)
