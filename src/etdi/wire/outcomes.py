"""Following a dispatched call to its end, which for a task comes in a later message."""

import asyncio

from etdi.core import limits
from etdi.core.operations import Outcome, Permit
from etdi.gate import Gate
from etdi.wire import envelopes
from etdi.wire.envelopes import Members, Reply, ServerMessage
from etdi.wire.messages import Request

_FLUSH_SECONDS = 0.02
_ENDED = {"completed": "result", "failed": "rpc-error", "cancelled": "cancelled"}


class Outcomes:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._tasks: dict[str, Permit] = {}
        self._flush_due = False

    def finish(self, ticket: Permit, outcome: Outcome) -> None:
        self._gate.finish(ticket, outcome)
        if not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        self._gate.flush()

    def replied(self, ticket: Permit, request: Request, reply: Reply) -> None:
        parts = {} if reply.is_error else envelopes.members(reply.body) or {}
        task = parts if parts.get("resultType") == b'"task"' else {}
        if "task" in request.params and "task" in parts:
            task = envelopes.members(parts["task"]) or {}
        if isinstance(name := envelopes.value(task.get("taskId")), str) and name not in self._tasks:
            if len(self._tasks) >= limits.OPEN_REQUESTS:
                self._end(next(iter(self._tasks)), Outcome(True, "lost"))
            self._tasks[name] = ticket
            self._status(task)
        else:
            self.finish(ticket, _outcome(reply, parts))

    def task_replied(self, request: Request, reply: Reply) -> None:
        """For any `tasks/...` request."""
        name = request.params.get("taskId")
        if isinstance(name, str) and name in self._tasks:
            parts = {} if reply.is_error else envelopes.members(reply.body) or {}
            if request.method == "tasks/result":
                self._end(name, _outcome(reply, parts))
            else:  # the answer to `tasks/cancel` only acknowledges it, and the task may still complete
                self._status(parts)

    def noticed(self, message: ServerMessage) -> None:
        if self._tasks and message.method.startswith("notifications/tasks") and message.params:
            self._status(envelopes.members(message.params) or {})

    def abandon(self) -> None:
        for name in list(self._tasks):
            self._end(name, Outcome(True, "lost"))
        self._gate.flush()

    def _status(self, task: Members) -> None:
        name, status = (str(envelopes.value(task.get(key))) for key in ("taskId", "status"))
        if status == "completed" and "result" in task:
            self._end(name, _outcome(Reply(task["result"]), envelopes.members(task["result"]) or {}))
        elif status in _ENDED:
            self._end(name, Outcome(status != "completed", _ENDED[status]))

    def _end(self, name: str, outcome: Outcome) -> None:
        if ticket := self._tasks.pop(name, None):
            self.finish(ticket, outcome)


def _outcome(reply: Reply, parts: Members) -> Outcome:
    if reply.is_error:
        return Outcome(True, "lost" if reply.own else "rpc-error", len(reply.body))
    if parts.get("isError") == b"true":
        return Outcome(True, "tool-error", len(reply.body))
    asks = parts.get("resultType") == b'"input_required"'
    return Outcome(False, "input-required" if asks else "result", len(reply.body))
