"""Following an allowed request to its end. For a task, that comes in a later message than the request's reply."""

from collections.abc import Callable

from etdi.core import limits
from etdi.core.operations import Outcome
from etdi.wire import envelopes
from etdi.wire.effects import Effect, Finished
from etdi.wire.envelopes import Members, Reply, ServerMessage
from etdi.wire.exchange import Exchange
from etdi.wire.messages import Request

_FINAL_STATUSES = {"completed": "result", "failed": "rpc-error", "cancelled": "cancelled"}


class Outcomes:
    """Reports `Finished` exactly once for each request that the gate allowed."""

    def __init__(self, emit: Callable[[Effect], None]) -> None:
        self._emit = emit
        self._tasks: dict[str, Exchange] = {}  # by id: the call that started each task which is still running
        self._ended_tasks: dict[str, Exchange] = {}  # the latest, as a host fetches a result after the end

    def source_of(self, exchange: Exchange) -> Exchange | None:
        """The allowed request whose result a reply to this exchange may carry."""
        if exchange.operations:
            return exchange
        name = _task_asked_about(exchange.request)
        return self._tasks.get(name) or self._ended_tasks.get(name)

    def replied(self, exchange: Exchange, reply: Reply, parts: Members) -> None:
        """Take the server's reply to any request, with the members of its result."""
        request = exchange.request
        if exchange.operations:
            self._call_replied(exchange, reply, parts)
        elif request.method == "tasks/result":
            self._end_task(_task_asked_about(request), _outcome(reply, parts))
        elif _task_asked_about(request):  # the answer to `tasks/cancel` only acknowledges it: the task may complete
            self._task_changed(parts)

    def noticed(self, message: ServerMessage) -> Exchange | None:
        """Take a message that the server started. Returns the allowed request whose task it is about, if any."""
        if not (message.method.startswith("notifications/tasks") and message.params):
            return None
        task = envelopes.members(message.params) or {}
        self._task_changed(task)
        name = str(envelopes.value(task.get("taskId")))
        return self._tasks.get(name) or self._ended_tasks.get(name)

    def finish(self, exchange: Exchange, outcome: Outcome) -> None:
        if exchange.operations:
            self._emit(Finished(exchange, outcome))

    def lose_tasks(self) -> None:
        for name in list(self._tasks):
            self._end_task(name, Outcome(True, "lost"))

    def _call_replied(self, exchange: Exchange, reply: Reply, parts: Members) -> None:
        task = parts if parts.get("resultType") == b'"task"' else {}
        if "task" in exchange.request.params and "task" in parts:  # the form of 2025-11-25
            task = envelopes.members(parts["task"]) or {}
        name = envelopes.value(task.get("taskId"))
        if not name or not isinstance(name, str) or name in self._tasks:
            self.finish(exchange, _outcome(reply, parts))
            return
        if len(self._tasks) >= limits.OPEN_REQUESTS:
            self._end_task(next(iter(self._tasks)), Outcome(True, "lost"))
        self._tasks[name] = exchange
        self._task_changed(task)

    def _task_changed(self, task: Members) -> None:
        name, status = (str(envelopes.value(task.get(key))) for key in ("taskId", "status"))
        if status == "completed" and "result" in task:
            self._end_task(name, _outcome(Reply(task["result"]), envelopes.members(task["result"]) or {}))
        elif status in _FINAL_STATUSES:
            self._end_task(name, Outcome(status != "completed", _FINAL_STATUSES[status]))

    def _end_task(self, name: str, outcome: Outcome) -> None:
        if exchange := self._tasks.pop(name, None):
            self.finish(exchange, outcome)
            self._ended_tasks[name] = exchange
            if len(self._ended_tasks) > limits.ENDED_TASKS:
                del self._ended_tasks[next(iter(self._ended_tasks))]


def _task_asked_about(request: Request) -> str:
    name = request.params.get("taskId")
    return name if request.method.startswith("tasks/") and isinstance(name, str) else ""


def _outcome(reply: Reply, parts: Members) -> Outcome:
    if reply.is_error:
        return Outcome(True, "lost" if reply.lost else "rpc-error", len(reply.body))
    if parts.get("isError") == b"true":
        return Outcome(True, "tool-error", len(reply.body))
    asks = parts.get("resultType") == b'"input_required"'
    return Outcome(False, "input-required" if asks else "result", len(reply.body))
