"""Deciding on one operation, and recording what became of it. The package's docstring has the steps."""

import logging
import math
import time
from contextlib import nullcontext
from typing import Protocol

from etdi.core.definitions.comparison import Comparison
from etdi.core.errors import explain
from etdi.core.operations import OWNER, Caller, Operation, Outcome
from etdi.core.verdict import Denial, Denied
from etdi.gate.context import CallContext, NeedsApproval, Overtaken, Permit
from etdi.gate.feature import Clearance, ServerContext
from etdi.gate.journal import Journal
from etdi.gate.pipeline import Features, Pipeline
from etdi.store.home import Home

log = logging.getLogger("etdi")

_ATTEMPTS = 5

Verdict = Permit | NeedsApproval | Denial


class GateObserver(Protocol):
    """Counts what a gate does, for metrics."""

    def denied(self, server: str, denial: Denial) -> None: ...

    def finished(self, server: str, outcome: Outcome, seconds: float) -> None: ...


class Gate:
    """Guards one server, for any number of connections."""

    def __init__(
        self, home: Home, name: str, features: Features | None = None, observer: GateObserver | None = None
    ) -> None:
        """`etdi serve` gives the `features` that all its gates share, and an `observer`."""
        self.home, self.name = home, name
        self.features = features or Features(home)
        self.pipeline: Pipeline | None = None  # the latest that could be made
        self._observer = observer
        self._journal = Journal(home, name)
        self._refreshed = -math.inf

    def refresh(self, since: float = math.inf) -> Pipeline:
        """Return the pipeline by the home as it was no earlier than `since`, a time of `time.monotonic`.

        This is a gateway's one check for changes. It raises if the configuration or the store cannot be read.
        """
        if self.pipeline and self._refreshed > since:
            return self.pipeline
        started, self._refreshed = time.monotonic(), -math.inf
        pipeline = self._current_pipeline()
        for feature in pipeline.features:
            if feature.catch_up():
                pipeline = self._current_pipeline()
        self._refreshed = started
        return pipeline

    def _current_pipeline(self) -> Pipeline:
        generation = self.home.generation()
        if self.pipeline is None or self.pipeline.server.generation is not generation:
            server = ServerContext(self.name, generation, self.home.servers.get(self.name))
            self.pipeline = self.features.pipeline(server)
        return self.pipeline

    def admit(
        self, operation: Operation, comparison: Comparison, caller: Caller = OWNER, approval: str | None = None
    ) -> Verdict:
        """Run the checks, and commit the operation's record. `comparison` must come from a list that is fresh enough.

        `approval` is the id of the request that a person has answered for it. After `NeedsApproval`, either call this
        again or call `deny`. It waits on the network if `Pipeline.may_wait` says so.
        """
        for _ in range(_ATTEMPTS):
            call = self.context(operation, comparison, caller)
            call.approval = approval
            try:
                return self._commit(call, self._check(call))
            except Overtaken:
                continue
            except NeedsApproval as waiting:
                return waiting
            except Exception as error:
                return self.deny(call, Denial.of(error))
        return self.deny(call, Denial.failure("other calls kept changing what it depends on"))

    def objection(
        self, operation: Operation, comparison: Comparison, caller: Caller, approval: str | None
    ) -> NeedsApproval | Denial | None:
        """Run the checks as `admit` does, but commit nothing if they pass."""
        call = self.context(operation, comparison, caller)
        call.approval = approval
        try:
            self._check(call)
        except NeedsApproval as waiting:
            return waiting
        except Exception as error:
            return self.deny(call, Denial.of(error))
        return None

    def dry_run(self, operation: Operation, comparison: Comparison) -> CallContext | Denial:
        """Run the checks and use nothing up. The context says whether an approval would be needed."""
        call = self.context(operation, comparison, OWNER)
        call.is_dry_run = True
        try:
            self._check(call)
        except Exception as error:
            return self.deny(call, Denial.of(error))
        return call

    def context(self, operation: Operation, comparison: Comparison, caller: Caller) -> CallContext:
        """The context with which the first check starts."""
        definition = comparison.current.of(operation.kind).get(operation.name, {}) if comparison.current else {}
        call = CallContext(self.name, operation, caller, definition, comparison=comparison)
        if self.pipeline:
            call.config, call.is_scored = self.pipeline.server.config, self.pipeline.is_scored
        return call

    def _check(self, call: CallContext) -> list[Clearance]:
        if self.pipeline is None:  # the home could never be read, and the comparison says why
            raise Denied(call.comparison.block or Denial.failure("etdi's home has not been read"))
        return [clearance for feature in self.pipeline.features if (clearance := feature.check(call))]

    def _commit(self, call: CallContext, clearances: list[Clearance]) -> Permit:
        # If the record is all that there is to write, it needs no transaction.
        needs_transaction = any(clearance.writes for clearance in clearances)
        with self.home.database.transaction() if needs_transaction else nullcontext():
            for clearance in clearances:
                clearance.commit()
            seq = self._journal.allowed(call)
            for clearance in clearances:
                clearance.recorded(seq)
        return Permit(call, seq, time.monotonic(), clearances)

    def deny(self, call: CallContext, denial: Denial) -> Denial:
        """Record a denial, and return it."""
        for feature in self.pipeline.features if self.pipeline else ():
            try:
                feature.describe_denied(call)
            except Exception:  # the denial is recorded with or without the feature's fields
                log.debug("a denial could not be described", exc_info=True)
        self._journal.denied(call, denial)
        if self._observer:
            self._observer.denied(self.name, denial)
        return denial

    def inspect(self, permit: Permit, result: bytes) -> bytes | Denial:
        """Show the checks a result, before the host has it. Returns it as it may pass, or why it is withheld."""
        try:
            for clearance in permit.clearances:
                result = clearance.result(result)
        except Exception as error:
            return Denial.of(error)
        return result

    def finish(self, permit: Permit, outcome: Outcome) -> None:
        """Note that an allowed operation has ended. Call `flush` soon after, which writes its record."""
        seconds = time.monotonic() - permit.started
        self._journal.ended(permit, outcome, seconds)
        for clearance in permit.clearances:
            try:
                clearance.finish(outcome)
            except Exception as error:
                log.error("the end of a call was not stored: %s", explain(error))
        if self._observer:
            self._observer.finished(self.name, outcome, seconds)

    def flush(self) -> None:
        """Write the records of ended operations, and let the features do the work that no call waits for."""
        self._journal.flush()
        if pipeline := self.pipeline:
            for feature in pipeline.features:
                try:
                    feature.upkeep(pipeline.server)
                except Exception as error:
                    log.error("the store was not brought up to date: %s", explain(error))
