"""What one gate writes down: audit records, and the alerts that go with them."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from etdi.core.errors import explain
from etdi.core.jsontext import Object
from etdi.core.operations import CallContext, Caller, Operation, Outcome, Permit
from etdi.core.verdict import ALARMING, Code, Denial, Denied
from etdi.gate.checks import Checks
from etdi.gate.standings import Standings
from etdi.store.audit import AuditLog, entry

log = logging.getLogger("etdi")

_NAME_CHARACTERS = 256  # of a denied tool's name, which the host may have made up


class Journal:
    """Only `allowed` raises. A result's record is evidence only, so it may wait and share the next one's commit."""

    def __init__(self, audit: AuditLog, server: str, checks: Checks, standings: Standings) -> None:
        self._audit, self._server, self._checks, self._standings = audit, server, checks, standings
        self._results: list[str] = []
        self._unflushed = False
        self._lock = threading.Lock()

    def allowed(self, facts: CallContext, record: Object) -> int:
        """The `flush` after the call's result completes what the quick write leaves out."""
        more = self._describe(facts.call, facts.caller, record)
        return self._commit(self._audit.hurry, entry("allowed", self._server, facts.call.tool, **more))

    def denied(self, call: Operation, denial: Denial, caller: Caller, record: Object) -> None:
        event = "approval-required" if denial.code is Code.APPROVAL_REQUIRED else "denied"
        tool, record = call.tool[:_NAME_CHARACTERS], {"reason": denial.reason, **denial.detail, **record}
        if "session" not in record:
            with suppress(Exception):  # the denial is recorded with or without these
                self._place(call, caller, record)
        try:
            more = self._describe(call, caller, record)
            self._commit(self._audit.extend, entry(event, self._server, tool, denial.code, **more))
            if denial.code in ALARMING:
                self._checks.alerts.notice(denial.code, self._server, tool, record.get("session"))
        except Exception as error:
            log.error("a denial was not recorded: %s", explain(error))

    def ended(self, ticket: Permit, outcome: Outcome) -> None:
        facts, ms = ticket.facts, round((time.monotonic() - ticket.started) * 1000, 1)
        more: Object = {"call": ticket.record, "outcome": outcome.how, "ms": ms, "bytes": outcome.size}
        if facts.caller.user:
            more["user"] = facts.caller.user
        if facts.activity:
            more["session"] = facts.activity.session
        if facts.chain and len(facts.chain.tools) > 1:
            more["chain"] = facts.chain.tools
        with self._lock:
            self._results.append(
                entry("error" if outcome.failed else "executed", self._server, facts.call.tool, **more)
            )
            self._unflushed = True

    def flush(self) -> None:
        """What cannot be written now is tried again with the next record."""
        try:
            if self._unflushed:
                self._unflushed = False
                self._commit(self._audit.extend)
        except Exception as error:
            log.error("a result was not recorded: %s", explain(error))

    def _place(self, call: Operation, caller: Caller, record: Object) -> None:
        """Say which session and chain a call belongs to, when it was denied before the gate looked."""
        wanted = self._checks.wanted(self._standings.config)
        with suppress(Denied):
            if wanted.chains and self._checks.chains.locate(call, caller, record):
                return
        if wanted.activity:
            record["session"] = self._checks.activity.session(caller.user)

    def _describe(self, call: Operation, caller: Caller, record: Object) -> Object:
        record = {**record, "arguments_digest": call.digest}
        if caller.user and "parent" not in record:  # the chain check names a nested call's user
            record["user"] = caller.user
        if self._standings.config.server(self._server).audit_arguments:
            record["arguments"] = call.arguments
        return record

    def _commit(self, write: Callable[[list[str]], int], *entries: str) -> int:
        with self._lock:
            results, self._results = self._results, []
        try:
            return write([*results, *entries])
        except Exception:
            with self._lock:
                self._results[:0] = results
            raise
