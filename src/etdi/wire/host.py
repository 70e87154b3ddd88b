"""The conversation with the host: which of its requests are open, and what it has been asked."""

import asyncio
import logging
import os
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec import Struct

from etdi.core import limits
from etdi.core.errors import explain
from etdi.core.jsontext import Object
from etdi.core.operations import Caller
from etdi.wire import replies
from etdi.wire.envelopes import Reply
from etdi.wire.messages import INTERNAL_ERROR, INVALID_REQUEST, BadMessage, Id, Request, Response, encode

log = logging.getLogger("etdi")

Serve = Callable[[Request], Coroutine[Any, Any, Reply | None]]


class Open(Struct):
    request: Request
    caller: Caller
    task: "asyncio.Task[None] | None" = None
    on_cancel: Callable[[], None] | None = None


class HostSide:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self.send = send
        self.open: dict[Id, Open] = {}
        self.tasks: set[asyncio.Task[None]] = set()  # of the requests that are not dispatched yet
        self._waiting_bytes = 0
        self._questions: dict[Id, asyncio.Future[Any]] = {}

    def register(self, request: Request, caller: Caller) -> None:
        if request.id in self.open:
            raise BadMessage(INVALID_REQUEST, "its id is in use by a request that is still open")
        if len(self.open) >= limits.OPEN_REQUESTS or self._waiting_bytes > limits.WAITING_BYTES:
            most = f"{limits.OPEN_REQUESTS}, or {limits.WAITING_BYTES // limits.MIB} MiB"
            raise BadMessage(INTERNAL_ERROR, f"too many requests are waiting ({most}); try again later", request.id)
        self.open[request.id] = Open(request, caller)

    def start(self, request: Request, serve: Serve) -> None:
        """`serve` returns the reply, or None if it has arranged for one to follow."""

        def done(task: "asyncio.Task[None]") -> None:
            self.tasks.remove(task)
            self._waiting_bytes -= len(request.line)

        task = self.open[request.id].task = asyncio.create_task(self._serve(request, serve))
        task.add_done_callback(done)
        self.tasks.add(task)
        self._waiting_bytes += len(request.line)

    async def _serve(self, request: Request, serve: Serve) -> None:
        try:
            reply = await serve(request)
        except Exception as error:
            log.error("%s", explain(error))
            reply = replies.error(INTERNAL_ERROR, f"etdi could not serve this request: {explain(error)}")
        if reply:
            self.reply(request, reply)

    def reply(self, request: Request, reply: Reply) -> None:
        if self.open.pop(request.id, None):
            self.send(reply.to(request.id))

    def cancel(self, request: Id) -> None:
        """A request that was not dispatched yet never will be."""
        if entry := self.open.pop(request, None):
            if entry.task:
                entry.task.cancel()
            if entry.on_cancel:
                entry.on_cancel()

    def notify(self, method: str, params: Object | None = None) -> None:
        self.send(encode({"method": method, **({"params": params} if params else {})}))

    async def ask(self, method: str, params: Object) -> Any:
        """A question of etdi's own. The server never learns its id. None stands for an error."""
        question = f"etdi-{os.urandom(16).hex()}"
        future = self._questions[question] = asyncio.get_running_loop().create_future()
        self.send(encode({"id": question, "method": method, "params": params}))
        try:
            return await future
        finally:
            if self._questions.pop(question, None):
                self.notify("notifications/cancelled", {"requestId": question})

    def answered(self, response: Response) -> bool:
        future = None if response.id is None else self._questions.pop(response.id, None)
        if future and not future.done():
            future.set_result(response.result)
        return future is not None
