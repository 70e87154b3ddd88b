"""The relay's side towards the host: which of its requests are open, and what it has been asked."""

from collections.abc import Callable

from etdi.core import jsontext, limits
from etdi.core.jsontext import Object
from etdi.wire import envelopes
from etdi.wire.effects import Answered, Effect, ToHost
from etdi.wire.envelopes import Reply
from etdi.wire.exchange import Exchange
from etdi.wire.messages import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, BadMessage, Id, Response, encode
from etdi.wire.states import RequestState


class HostSide:
    """Writes to the host, and sees to it that each of the host's requests is answered at most once."""

    def __init__(self, emit: Callable[[Effect], None]) -> None:
        self.open: dict[Id, Exchange] = {}
        self._emit = emit
        self._sizes: dict[Id, int] = {}  # of the open requests as they came
        self._open_bytes = 0
        self._questions: set[Id] = set()

    def register(self, exchange: Exchange) -> bool:
        """Open an exchange, or refuse its request. Returns whether it was opened."""
        request = exchange.request
        if request.id in self.open:
            self._send_refusal(BadMessage(INVALID_REQUEST, "its id is in use by a request that is still open"), None)
            return False
        if len(self.open) >= limits.OPEN_REQUESTS or self._open_bytes > limits.WAITING_BYTES:
            most = f"{limits.OPEN_REQUESTS}, or {limits.WAITING_BYTES // limits.MIB} MiB"
            too_many = BadMessage(INTERNAL_ERROR, f"too many requests are waiting ({most}); try again later")
            self._send_refusal(too_many, request.id)
            return False
        self.open[request.id] = exchange
        self._sizes[request.id] = len(request.line)
        self._open_bytes += len(request.line)
        return True

    def close(self, exchange: Exchange, reply: Reply | None) -> None:
        """End an exchange with its reply, or with none if the host has cancelled it."""
        exchange.move(RequestState.DONE)
        del self.open[exchange.request.id]
        self._open_bytes -= self._sizes.pop(exchange.request.id)
        if reply:
            self._emit(ToHost(reply.to(exchange.request.id)))

    def refuse(self, refusal: BadMessage, line: bytes) -> None:
        """Answer a line that cannot be served, under its own id if that can be told."""
        request = refusal.request
        if jsontext.has_too_many_values(line):
            line = line[:300] + line[-300:]
        parts = envelopes.members(line)  # NaN is not JSON, but Python hosts write it and wait for an answer
        if parts and "method" not in parts:  # a malformed answer to etdi's prompt is a no
            self.takes_answer(Response(envelopes.guess_id(line), {}, line))
        elif request is None and (parts or refusal.code != PARSE_ERROR) and b'"method"' in line:
            request = envelopes.guess_id(line)
        # Under the id of an open request, the host would take the refusal for the answer to that.
        self._send_refusal(refusal, None if request in self.open else request)

    def _send_refusal(self, refusal: BadMessage, request: Id | None) -> None:
        self.send(encode({"id": request, "error": {"code": refusal.code, "message": str(refusal)}}))

    def send(self, line: bytes) -> None:
        self._emit(ToHost(line))

    def notify(self, method: str, params: Object | None = None) -> None:
        self.send(encode({"method": method, **({"params": params} if params else {})}))

    def ask(self, question: Id, method: str, params: Object) -> None:
        """Ask a question of etdi's own. The server must not be able to guess its id, or it could ask one under it."""
        self._questions.add(question)
        self.send(encode({"id": question, "method": method, "params": params}))

    def withdraw(self, question: Id) -> None:
        if question in self._questions:
            self._questions.remove(question)
            self.notify("notifications/cancelled", {"requestId": question})

    def takes_answer(self, response: Response) -> bool:
        """Report the response if it answers a question of etdi's, and return whether it does."""
        if response.id is None or response.id not in self._questions:
            return False
        self._questions.remove(response.id)
        self._emit(Answered(response.id, response.result))
        return True
