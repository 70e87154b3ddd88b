"""The checks on a call. The first that fails gives the code, and any error on the way denies.

1. Code pin: what runs is what the user accepted.
2. Signature, version and token.
3. Baseline: the definition is one that the user accepted, and nothing blocks its server.
   Self-protection: the arguments name none of etdi's own files.
4. Call chain.
5. Policy: the caller's scopes, the data-flow rule, then the policy files or service.
6. Approval, if the configuration or a check asks for one.
7. The audit record, in one commit with all that the call uses up. Without it there is no call.

An entrance that waits for an approval lists the server again afterwards, and starts over at 1.
"""

import logging
import threading
import time

from msgspec.structs import replace

from etdi.core.config import Settings
from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.normalise import SIGNATURE, TOKEN, meta
from etdi.core.definitions.snapshot import Kind
from etdi.core.errors import explain
from etdi.core.jsontext import Object
from etdi.core.operations import (
    OWNER,
    ApprovalReason,
    CallContext,
    Caller,
    NeedsApproval,
    Operation,
    Outcome,
    Permit,
    Signer,
)
from etdi.core.verdict import ALARMING, Code, Denial, Denied
from etdi.gate.checks import Checks
from etdi.gate.journal import Journal
from etdi.gate.standings import Standings
from etdi.store.home import Home

log = logging.getLogger("etdi")

_ALWAYS = ApprovalReason("Every call to this server needs approval.")
_REJECTED = Denial(Code.APPROVAL_REJECTED, "The user did not approve it. Ask the user what to do.")


class Gate:
    """Guards one server. Gates of one server may share their `checks`, so that its policy is compiled once."""

    def __init__(self, home: Home, name: str, checks: Checks | None = None) -> None:
        self.home, self.name = home, name
        self.standings = Standings(home, name, self._changed, self._revoked)
        self.checks = checks or Checks(home, name)
        self._journal = Journal(home.audit, name, self.checks, self.standings)

    @property
    def settings(self) -> Settings:
        """As of the last standing, which every request gets afresh."""
        return self.standings.config.server(self.name)

    def admit(
        self, call: Operation, standing: Comparison, caller: Caller = OWNER, approval: str | None = None
    ) -> Permit | NeedsApproval | Denial:
        """`standing` is that of a list as fresh as `recheck_seconds` asks. `approval` was asked for this call.

        After a `NeedsApproval`, call this again or `deny`. It may wait on the network if `Config.slow` says so.
        """
        record: Object = {}
        try:
            return self._conclude(*self._examine(call, standing, caller, record), approval, record)
        except Exception as error:
            return self.deny(call, Denial.of(error), caller, record)

    def foresee(self, call: Operation, standing: Comparison) -> NeedsApproval | Denial:
        """Checks 1 to 5, using up nothing. The `NeedsApproval` holds what would be asked, which may be nothing."""
        record: Object = {}
        try:
            return NeedsApproval(*self._examine(call, standing, OWNER, record), "", record)
        except Exception as error:
            return self.deny(call, Denial.of(error), OWNER, record)

    def _examine(
        self, call: Operation, standing: Comparison, caller: Caller, record: Object
    ) -> tuple[CallContext, tuple[ApprovalReason, ...]]:
        """Each check raises `Denied`, and adds to `record` what the audit log should say either way."""
        checks, settings = self.checks, self.settings
        # 1. A server that was held back has no list. Any other block waits for 3, as a signature's code goes first.
        if standing.block and (standing.current is None or standing.block.code is Code.CODE_CHANGED):
            raise Denied(standing.block)
        # 2
        signer = self._signer(call.tool, standing)
        definition = standing.current.tools.get(call.tool, {}) if standing.current else {}
        if TOKEN in meta(definition) or (definition and settings.token):
            checks.tokens.check(definition, signer)
        # 3
        if denial := standing.check(Kind.TOOL, call.tool, vouched=bool(signer and signer.older)):
            raise Denied(denial)
        hosts_file = checks.self_protection.check(call, caller, self.standings.folders)
        # 4
        wanted = checks.wanted(config := self.standings.config)
        chain = checks.chains.check(config, call, caller, record) if wanted.chains else None
        # 5. A nested call has the rights of whoever began the chain. A tool that signs in must pass as itself too.
        user = chain.origin if chain else caller
        if signer:
            _check_scopes(signer, caller, "scopes")
            _check_scopes(signer, user, "user_scopes")  # no new token of the tool's would mend this
        activity = checks.activity.check(config, call, user.user, record) if wanted.activity else None
        facts = CallContext(self.name, call, user, definition, signer, chain, activity)
        signed_in_tool = wanted.policy and caller.user and caller is not user
        asks = [
            hosts_file,
            chain.ask if chain else None,
            activity.ask if activity else None,
            checks.policy.check(config, replace(facts, caller=caller), record) if signed_in_tool else None,
            checks.policy.check(config, facts, record) if wanted.policy else None,
            _ALWAYS if settings.ask == "always" else None,
        ]
        return facts, tuple(dict.fromkeys(filter(None, asks)))

    def _signer(self, tool: str, standing: Comparison) -> Signer | None:
        current = standing.current.tools.get(tool) if standing.current else None
        signed = SIGNATURE in meta(current or {}) or SIGNATURE in meta(standing.accepted.tools.get(tool, {}))
        if current is None or not (signed or self.settings.signatures == "required"):
            return None
        return self.checks.signatures.check(tool, standing, self.standings.served_by)

    def _revoked(self, standing: Comparison) -> frozenset[str]:
        shown = {tool["name"]: tool for tool in standing.shown(Kind.TOOL) if SIGNATURE in meta(tool)}
        return self.checks.signatures.revoked(shown) if shown else frozenset()

    def _conclude(
        self, facts: CallContext, asks: tuple[ApprovalReason, ...], approval: str | None, record: Object
    ) -> Permit | NeedsApproval:
        if not (asks or facts.activity):  # the record is all that there is to write
            return self._allow(facts, asks, record)
        with self.home.database.transaction():
            # 6
            answer = self.checks.approvals.claim(facts, asks, approval) if asks else None
            if answer:
                record |= {"approval": answer.id, "approver": answer.by}
            if answer and answer.state == "pending":
                return NeedsApproval(facts, asks, answer.id, record)
            if answer is None or answer.state == "approved":
                return self._allow(facts, asks, record)
        raise Denied(_REJECTED)  # outside the transaction, so that the rejection stays spent

    def _allow(self, facts: CallContext, asks: tuple[ApprovalReason, ...], record: Object) -> Permit:
        # 7
        if facts.chain:
            self.checks.chains.count(facts)
        if facts.activity:
            self.checks.activity.commit(facts)
        if facts.signer and facts.signer.older and self.settings.older_versions == "warn":
            self.checks.alerts.notice(Code.OLDER_VERSION, self.name, facts.call.tool, record.get("session"))
        seq = self._journal.allowed(facts, record)
        token = self.checks.chains.enter(facts, seq) if facts.chain else None
        return Permit(facts, seq, time.monotonic(), token, record.get("approval"), asks)

    def deny(self, call: Operation, denial: Denial, caller: Caller = OWNER, record: Object | None = None) -> Denial:
        """Record a denial, and return it."""
        self._journal.denied(call, denial, caller, record or {})
        return denial

    def finish(self, ticket: Permit, outcome: Outcome) -> None:
        """A dispatched call has ended. Call `flush` soon after."""
        self._journal.ended(ticket, outcome)
        try:
            if ticket.token:
                self.checks.chains.leave(ticket.token)
            if ticket.facts.activity:
                self.checks.activity.finish(ticket.facts, outcome)
        except Exception as error:
            log.error("the end of a call was not stored: %s", explain(error))

    def flush(self) -> None:
        self._journal.flush()
        try:
            self.checks.upkeep(self.standings.config)
        except Exception as error:
            log.error("the store was not brought up to date: %s", explain(error))

    def _changed(self, standing: Comparison) -> None:
        """Something new waits for review."""
        if self.standings.config.slow:
            threading.Thread(target=self._raise_alarm, args=(standing,)).start()
        else:
            self._raise_alarm(standing)
        try:
            if self.settings.notify:
                from etdi.features.notifications.desktop import review_waiting

                review_waiting(self.name)
        except Exception as error:
            log.error("the desktop notification failed: %s", explain(error))

    def _raise_alarm(self, standing: Comparison) -> None:
        """Tampering raises its alert now, as the tool may never be called. The gate stays shut either way."""
        for tool in standing.changed_tools():
            try:  # one tool whose signature cannot be checked must not hide another's tampering
                self._alert_if_tampered(tool, standing)
            except Exception as error:
                log.error("a change was not announced: %s", explain(error))

    def _alert_if_tampered(self, tool: str, standing: Comparison) -> None:
        try:
            self._signer(tool, standing)
        except Denied as denied:
            if denied.denial.code in ALARMING:
                self.checks.alerts.notice(denied.denial.code, self.name, tool, None)


def _check_scopes(signer: Signer, caller: Caller, key: str) -> None:
    if caller.scopes is not None and (missing := sorted(set(signer.scopes) - caller.scopes)):
        reason = "The user's sign-in lacks a scope that this tool needs. Ask the user to sign in again."
        raise Denied(Denial(Code.POLICY_DENIED, reason, {key: missing}))
