"""Requests for approval, in the store. A row is deleted when it is used, so each answer counts once."""

import hashlib
import json
import os
import time
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct, convert

from etdi import clock, jsontext, limits
from etdi.call import Ask, Facts
from etdi.definitions.normal import normalise
from etdi.errors import Refused
from etdi.home import Home
from etdi.store.database import Row, Schema
from etdi.verdict import Code, Denial, Denied

SCHEMA = Schema(
    "approvals",
    (
        (
            # `shown` holds the arguments, and only until the request is answered.
            # `secret` is the hash of the state that a host holds for it.
            # `deadline` is `expires` as an uptime of `boot`, so that a clock that is set back revives nothing.
            "CREATE TABLE approvals (id TEXT PRIMARY KEY, binding TEXT NOT NULL, state TEXT NOT NULL,"
            " expires DOUBLE PRECISION NOT NULL, boot TEXT NOT NULL, deadline DOUBLE PRECISION NOT NULL,"
            " shown TEXT, approver TEXT, secret TEXT)",
            "CREATE INDEX approvals_by_binding ON approvals (binding)",
            "CREATE TABLE approval_watch (name TEXT PRIMARY KEY, expires DOUBLE PRECISION NOT NULL)",
        ),
    ),
)
_WATCH_SECONDS = 6.0
_SWEEP_SECONDS = 60.0
# SQLite moves the start of a row between pages, and can leave copies that it never overwrites. A page's worth of
# spaces before the JSON puts the arguments into overflow pages, which stay in place and are overwritten on deletion.
_PADDING = " " * 4096


class Pending(Struct, frozen=True):
    """A call that waits for a person. `tool` and `arguments` are foreign text."""

    id: str
    server: str
    tool: str
    arguments: Any
    user: str
    chain: tuple[str, ...]
    reasons: tuple[str, ...]
    roles: tuple[str, ...]  # the approver needs one of these, if there are any
    time: str

    @classmethod
    def of(cls, request: str, facts: Facts, asks: tuple[Ask, ...]) -> "Pending":
        roles = next((ask.roles for ask in asks if ask.roles), ())
        chain, reasons = facts.chain.tools if facts.chain else (), tuple(ask.reason for ask in asks)
        call = facts.call
        return cls(
            request, facts.server, call.tool, call.arguments, facts.caller.user, chain, reasons, roles, clock.stamp()
        )

    def allows(self, roles: Collection[str]) -> bool:
        return not self.roles or any(role in roles for role in self.roles)


class Answer(Struct, frozen=True):
    id: str
    state: Literal["pending", "approved", "rejected"]
    by: str | None = None


def _binding(facts: Facts, asks: tuple[Ask, ...]) -> str:
    """All that an approval is bound to."""
    callers = facts.chain.tools[:-1] if facts.chain else ()
    roles = [ask.roles for ask in asks if ask.roles]
    return jsontext.digest(
        [facts.caller.user, facts.server, normalise(facts.definition), facts.call.digest, callers, roles]
    )


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


class Approvals:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._next_sweep = 0.0

    def _run(self, sql: str, *parameters: Any) -> list[Row]:
        return self._home.database.run(SCHEMA, sql, parameters)

    def _delete(self, condition: str, *parameters: Any) -> None:
        """Delete requests, and erase the arguments of those that were still unanswered from the store's files."""
        if ("pending",) in self._run(f"DELETE FROM approvals WHERE {condition} RETURNING state", *parameters):
            self._home.database.erase_old_values("approvals")

    def _expiry(self) -> tuple[float, str, float]:
        now, seconds = clock.Moment.now(), self._home.config().approval.valid_seconds
        return now.wall + seconds, now.boot, now.uptime + seconds

    def _sweep(self) -> None:
        """A request from the future is dropped too: a clock that jumps back must not lengthen its life."""
        now, expired = clock.Moment.now(), "expires <= ? OR expires > ? OR (boot = ? AND deadline <= ?)"
        self._delete(expired, now.wall, self._expiry()[0] + 60, now.boot, now.uptime)

    # For the gate and its entrances

    def erase_expired(self) -> None:
        """Erase requests that nobody answered. It does so once a minute at most, and writes only if there are any."""
        if time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            if self._run("SELECT 1 FROM approvals WHERE expires <= ?", time.time()):
                self._sweep()

    def claim(self, facts: Facts, asks: tuple[Ask, ...], request: str | None = None) -> Answer:
        """Use up an answer to this very call, or else leave a request for one. Call it in a transaction.

        An answer that a host holds the state for is found only by its id, `request`.
        """
        self._sweep()
        binding = _binding(facts, asks)
        rows = self._run("SELECT id, state, approver, secret FROM approvals WHERE binding = ?", binding)
        for identity, state, approver, secret in sorted(rows, key=lambda row: (row[0] != request, row[1] == "pending")):
            if state != "pending" and (identity == request or secret is None):
                self._run("DELETE FROM approvals WHERE id = ?", identity)
                return Answer(identity, "approved" if state == "approved" else "rejected", approver)
            if state == "pending" and secret is None:
                return Answer(identity, "pending")

        pending = Pending.of(os.urandom(6).hex(), facts, asks)
        shown = jsontext.compact({field: getattr(pending, field) for field in Pending.__struct_fields__})
        if len(shown) > limits.APPROVAL_BYTES:
            size = f"over {limits.APPROVAL_BYTES // limits.MIB} MiB"
            reason = f"It needs approval, and its arguments are too large to show ({size}). Ask the user what to do."
            raise Denied(Denial(Code.ARGUMENTS_INVALID, reason))
        if self._run("SELECT count(*) FROM approvals")[0][0] >= limits.APPROVALS:
            raise Refused(f"{limits.APPROVALS} calls are waiting for approval already")
        self._run(
            "INSERT INTO approvals VALUES (?, ?, 'pending', ?, ?, ?, ?, NULL, NULL)",
            pending.id,
            binding,
            *self._expiry(),
            _PADDING + shown,
        )
        return Answer(pending.id, "pending")

    def is_pending(self, request: str) -> bool:
        sql = "SELECT 1 FROM approvals WHERE id = ? AND state = 'pending' AND expires > ?"
        return bool(self._run(sql, request, time.time()))

    def withdraw(self, request: str) -> None:
        self._delete("id = ?", request)

    def overrule(self, request: str, *, by: str) -> None:
        """Turn a yes that is not used yet into a no."""
        self._run(
            "UPDATE approvals SET state = 'rejected', approver = ? WHERE id = ? AND state = 'approved'", by, request
        )

    def hand_over(self, request: str, secret: str | None) -> None:
        """Keep a request for the one call whose host holds `secret`. None opens it to any such call again."""
        self._run("UPDATE approvals SET secret = ? WHERE id = ?", secret and _hash(secret), request)

    def carry_over(self, facts: Facts, asks: tuple[Ask, ...], request: str, secret: str) -> None:
        """An approved call is not over yet, as its server has questions. `secret` buys its next round."""
        values = request, _binding(facts, asks), *self._expiry(), _hash(secret)
        self._run("INSERT INTO approvals VALUES (?, ?, 'approved', ?, ?, ?, NULL, NULL, ?)", *values)

    def find(self, secret: str) -> str | None:
        rows = self._run("SELECT id FROM approvals WHERE secret = ? AND expires > ?", _hash(secret), time.time())
        return rows[0][0] if rows else None

    def is_watched(self) -> bool:
        now = time.time()
        return bool(self._run("SELECT 1 FROM approval_watch WHERE expires > ? AND expires < ?", now, now + 60))

    # For approvers

    def watch(self, name: str = "console") -> None:
        """Call this every second or two while a person is ready to answer. Gateways then hold calls for them."""
        sql = "INSERT INTO approval_watch VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET expires = excluded.expires"
        self._run(sql, name, time.time() + _WATCH_SECONDS)

    def leave(self, name: str) -> None:
        """Without this, calls are held for some seconds more. It also clears those who could not say so."""
        self._run("DELETE FROM approval_watch WHERE name = ? OR expires <= ?", name, time.time())

    def pending(self) -> list[Pending]:
        """Oldest first."""
        self._sweep()
        rows = self._run("SELECT shown FROM approvals WHERE state = 'pending' ORDER BY expires")
        return [convert(json.loads(shown), Pending) for (shown,) in rows]

    def decide(self, request: str, allow: bool, *, by: str, roles: Collection[str] = ()) -> Pending:
        """`roles` come from the operator's configuration or from a verified token. Anyone may reject."""
        with self._home.database.transaction():
            self._sweep()
            rows = self._run("SELECT shown FROM approvals WHERE id = ? AND state = 'pending'", request)
            if not rows:
                raise Refused("no such call is waiting: it has been answered, or has expired")
            pending = convert(json.loads(rows[0][0]), Pending)
            if allow and not pending.allows(roles):
                raise Refused(f"approving this call needs one of the roles: {', '.join(pending.roles)}")
            state = "approved" if allow else "rejected"
            sql = "UPDATE approvals SET state = ?, approver = ?, expires = ?, boot = ?, deadline = ?, shown = NULL"
            self._run(f"{sql} WHERE id = ?", state, by, *self._expiry(), request)
            self._home.database.erase_old_values("approvals")
            self._home.audit.append(state, pending.server, pending.tool, approval=request, by=by)
        return pending
