"""Starting a server in a disposable sandbox and calling its tools, to see what it needs.

`features/sandbox/trial` has the sandbox, and judges what happens in it.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from etdi.core.definitions.snapshot import PLAIN_VIEW, Snapshot
from etdi.core.errors import ServerError, UsageError
from etdi.core.jsontext import Object
from etdi.entrances import capture
from etdi.entrances.probe import drive
from etdi.entrances.routes import first_plan
from etdi.features.pinning.launch import PinnedPlan, pinned
from etdi.features.sandbox import caution, engines
from etdi.features.sandbox.grants import Grants
from etdi.features.sandbox.plan import project_folder
from etdi.features.sandbox.proposal import Proposal
from etdi.features.sandbox.trial import needs, samples, variables, watching
from etdi.features.sandbox.trial.syscalls import Access, Use
from etdi.gate.feature import ServerContext
from etdi.gate.launch import Launching, Purpose
from etdi.gate.pipeline import Features
from etdi.store.home import Home
from etdi.transports.target import Target
from etdi.wire.dialogue import Dialogue, Steps
from etdi.wire.messages import CAPABILITIES, VERSION
from etdi.wire.survey import Survey

_STARTS = 3  # each may show what the server needs once it has what the last one showed
_TOOLS = 100
_CALL_SECONDS, _ALL_CALLS_SECONDS = 25, 45
_QUOTED_BYTES = 1000


class TrialResult(Struct, frozen=True):
    """What a server seems to need. `failure` is set if it did not start even so."""

    proposals: list[Proposal]
    remarks: list[str]
    failure: ServerError | None


def try_out(home: Home, name: str, target: Target, granted: Grants) -> TrialResult:
    """Run a server's trial. It is shown what it has been `granted`. Raises `EtdiError` if there can be no trial."""
    if not engines.can_confine():
        raise UsageError("bubblewrap does not work here")
    launching = Launching(Purpose.LIST, capture.inspect(home, name, target).source, is_confined=True)
    server = ServerContext(name, home.generation(), home.servers.get(name))
    plan = pinned(home, first_plan(Features(home), server, target, lambda _data: None, launching))
    try:
        return _try_out(home, plan, granted)
    finally:
        if plan.on_end:
            plan.on_end()


def _try_out(home: Home, plan: PinnedPlan, granted: Grants) -> TrialResult:
    assert plan.context
    judge, strace, project = needs.ServerNeeds(home, plan), watching.tracer(), project_folder(plan)
    env, wanted, tried = plan.context.env, variables.mentioned(plan), dict[str, None]()
    shown = {*_paths(granted, project), *filter(None, [judge.project])}
    for _ in range(_STARTS):
        watch = watching.Watch(home, plan, shown, {*wanted, *granted.variables, *plan.target.env})
        failure = _start(watch, judge.sample_folder(watch), strace)
        tried |= dict.fromkeys(judge.permissions(watch, has_started=failure is None))
        # A server that fails for lack of a variable usually names it.
        named = set(re.findall(r"[A-Z][A-Z0-9_]+", watch.output.decode(errors="replace"))) if failure else set()
        more_variables = variables.grantable(named & env.keys()) - wanted
        harmless = Grants.of(each for each in tried if not caution.warning_for(each, project))
        more_paths = {path for path in _paths(harmless, project) if not watch.shows(path) and os.path.exists(path)}  # noqa: PTH110
        if not (more_variables or more_paths):
            break
        wanted, shown = wanted | more_variables, shown | more_paths

    proposals = [Proposal(each, "it tried to", caution.warning_for(each, project)) for each in tried]
    proposals += judge.for_variables(wanted, is_online=any(each.startswith("net:") for each in tried))
    remarks = (
        []
        if strace
        else ["strace is not installed or does not work, so some of the files that it needs may be missing."]
    )
    if needs.ignores_proxy(watch):
        remarks.append("It tried the network without the sandbox's proxy. Such a connection fails whatever is granted.")
    return TrialResult(proposals, remarks, failure)


def _paths(grants: Grants, project: Path) -> set[Path]:
    return {project / Path(item.path).expanduser() for item in grants.files}


def _start(watch: watching.Watch, folder: Path, strace: str | None) -> ServerError | None:
    """Start the server once and call its tools. Returns the error that kept it from starting, if any."""
    survey = _CallingSurvey(str(folder), watch.hear)
    try:
        with watch.link(strace) as link:
            asyncio.run(drive(link, survey))
    except ServerError as error:
        return ServerError(str(error), error.quoted or watch.output[-_QUOTED_BYTES:].decode(errors="replace").strip())
    if strace is None and survey.says_it_writes:
        watch.syscalls.accesses.add(Access(folder / samples.FILE, Use.WRITE, was_missing=False))
    return None


class _CallingSurvey(Survey):
    """Lists a server, and then calls each of its tools once. `on_error` gets the answers that are errors."""

    def __init__(self, folder: str, on_error: Callable[[bytes], None]) -> None:
        self._folder, self._on_error = folder, on_error
        self.says_it_writes = False  # a tool that takes a path is not marked as read-only
        super().__init__(PLAIN_VIEW, time.monotonic())

    def _listed(self, failure: ServerError | None) -> None:
        if failure:
            self.result = failure
        else:
            self.dialogue = Dialogue(self.server, self._call_tools(), super()._listed, _CALL_SECONDS)
            self.dialogue.start()

    def _call_tools(self) -> Steps[None]:
        view, tools = self._reader.view, [*(self._reader.snapshot or Snapshot()).tools.items()][:_TOOLS]
        meta: Object = {"_meta": {VERSION: view.protocol, CAPABILITIES: view.capabilities}} if view.stateless else {}
        calls = [(name, tool, samples.Samples(tool, self._folder)) for name, tool in tools]
        deadline = self.server.now + _ALL_CALLS_SECONDS
        for name, tool, sample in sorted(calls, key=lambda call: not call[2].has_url):
            hints = tool.get("annotations")
            self.says_it_writes |= sample.has_path and isinstance(hints, dict) and hints.get("readOnlyHint") is False
            if self.server.now < deadline:
                with suppress(ServerError):  # it took too long
                    reply = yield "tools/call", {"name": name, "arguments": sample.arguments, **meta}
                    if reply.is_error or b'"isError"' in reply.body:
                        self._on_error(reply.body)
