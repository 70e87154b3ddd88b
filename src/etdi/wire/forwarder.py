"""Sending a request of the host's to the server, and its reply back."""

from collections.abc import Callable

from etdi.core.errors import explain
from etdi.core.verdict import Code, Denial
from etdi.gate import Gate
from etdi.wire import attribution, replies, unreviewed
from etdi.wire.envelopes import Reply
from etdi.wire.host import HostSide
from etdi.wire.messages import Request
from etdi.wire.upstream import Upstream
from etdi.wire.watch import Watch

_WITHHELD = "The server received it, but was blocked before it answered, so its answer is withheld."


def withholding(watch: Watch) -> Denial | None:
    """Why the server's answers are kept from the host, if they are.

    A fault of etdi's own, such as a typo in etdi.toml, says nothing against a call that was allowed already.
    """
    block = watch.recent().block
    return block if block and block.code is not Code.GATEWAY_ERROR else None


class Forwarder:
    def __init__(self, gate: Gate, host: HostSide, upstream: Upstream) -> None:
        self._gate, self._host, self._upstream = gate, host, upstream

    def forward(
        self,
        request: Request,
        watch: Watch,
        *,
        before: Callable[[Reply], Reply] | None = None,
        after: Callable[[Reply], None] | None = None,
    ) -> None:
        """`before` and `after` get the server's reply, before and after the host does."""

        def replied(reply: Reply) -> None:
            try:
                passed = self._passable(request, watch, before(reply) if before else reply)
            except Exception as error:
                passed = replies.lost(f"the server answered, but {explain(error)}")
            self._host.reply(request, passed)
            if after:
                after(reply)

        self._upstream.forward(request.id, request.line, replied)

    def _passable(self, request: Request, watch: Watch, reply: Reply) -> Reply:
        if reply.own:
            return reply
        if block := withholding(watch):
            withheld = Denial(block.code, f"{_WITHHELD} {block.reason}", {"dispatched": True})
            return replies.denial(request, self._gate.name, withheld)
        reply = Reply(unreviewed.without_decision(reply.body), reply.is_error)
        if request.stateless and not reply.is_error and self._gate.checks.may_ask(self._gate.standings.config):
            return Reply(attribution.with_attributed_questions(reply.body, self._gate.name))
        return reply
