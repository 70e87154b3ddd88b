"""A series of requests that etdi makes of a server on its own account, such as a handshake or a paged list.

The series is written as a generator, which reads from top to bottom and still does no I/O: it yields each request as
a method with its params, and gets the server's reply back from the `yield`.
"""

from collections.abc import Callable, Generator
from typing import TypeVar

from etdi.core import limits
from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.wire import envelopes
from etdi.wire.envelopes import Reply
from etdi.wire.messages import UNSUPPORTED_VERSION, Id
from etdi.wire.server import ServerSide

T = TypeVar("T")
Steps = Generator[tuple[str, Object], Reply, T]


class RequestRefused(ServerError):
    """The server answered one of etdi's own requests with an error, or its answer was lost."""

    def __init__(self, method: str, reply: Reply) -> None:
        if reply.lost:
            super().__init__(reply.lost)
        else:
            said = envelopes.value((envelopes.members(reply.body) or {}).get("message"))
            super().__init__(f"the server answered {method} with error {reply.error_code}", str(said))
        self.reply = reply


def is_wrong_version(error: ServerError | None) -> bool:
    """Whether the host must get this error, so that it can try another protocol version."""
    return isinstance(error, RequestRefused) and error.reply.error_code == UNSUPPORTED_VERSION


class Dialogue:
    """Runs one series. `on_end` gets the error that ended it, or None."""

    def __init__(
        self,
        server: ServerSide,
        steps: Steps[None],
        on_end: Callable[[ServerError | None], None],
        patience: float = limits.LIST_SECONDS,
    ) -> None:
        self._server, self._steps, self._on_end, self._patience = server, steps, on_end, patience
        self._started = self._waiting_since = server.now
        self._method = ""
        self._request: Id | None = None

    def start(self) -> None:
        self._advance(None)

    def stop(self) -> None:
        """Give up, without calling `on_end`."""
        if self._request is not None:
            self._server.abandon(self._request)
        self._steps.close()

    def tick(self) -> None:
        """Fail the current request if it is overdue. Time that the server spends on a call does not count."""
        now = self._server.now
        if self._server.is_busy:
            self._waiting_since = now
        is_overdue = now - self._waiting_since >= self._patience or now - self._started >= limits.BUSY_LIST_SECONDS
        if is_overdue and self._request is not None and self._server.abandon(self._request):
            waited = min(now - self._started, self._patience if not self._server.is_busy else limits.BUSY_LIST_SECONDS)
            self._advance(ServerError(f"the server did not answer {self._method} within {waited:.0f} seconds"))

    def _advance(self, answer: Reply | ServerError | None) -> None:
        try:
            if answer is None:
                method, params = next(self._steps)
            elif isinstance(answer, Reply):
                method, params = self._steps.send(answer)
            else:
                method, params = self._steps.throw(answer)
        except StopIteration:
            self._on_end(None)
        except ServerError as error:
            self._on_end(error)
        else:
            self._method, self._waiting_since = method, self._server.now
            self._request = self._server.ask(method, params, self._advance)
