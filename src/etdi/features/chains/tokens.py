"""The calls that are running now, and the tokens that stand for them.

A token is the number of the call's `allowed` record and a secret. The store has only its hash, beside the call's
`Frame`. A token must not outlive its gateway. On the same machine, its process is seen to be gone at once. For other
machines, the gateway renews a lease on each frame, and the token is good only while that lasts.
"""

import hashlib
import json
import logging
import os
import re
import secrets
import threading
import time
import weakref
from collections.abc import Callable

import msgspec

from etdi.core import jsontext
from etdi.core.clock import Moment
from etdi.core.errors import explain
from etdi.core.operations import Caller
from etdi.features.chains.processes import is_alive, machine
from etdi.store.database import Database, Schema

SCHEMA = Schema(
    "frames",
    (
        (
            "CREATE TABLE frames (seq INTEGER PRIMARY KEY, digest TEXT NOT NULL, frame TEXT NOT NULL,"
            " renewed TEXT NOT NULL)",
        ),
    ),
)
LEASE_SECONDS = 30.0
_ABANDONED_SECONDS = 86400  # a machine that only sleeps renews its frames when it wakes
_TOKEN = re.compile(r"[0-9]{1,18}\.[0-9a-f]{32}")


class Frame(msgspec.Struct, frozen=True):
    """A running call, as the store has it. `tools` is its chain, and `machine` and `pid` are its gateway's."""

    seq: int
    tools: tuple[str, ...]
    origin: Caller  # whose call to the first tool this all is
    session: str
    machine: str
    pid: int


_decoder = msgspec.json.Decoder(Frame)


class Tokens:
    """Issues, looks up and revokes call tokens, and renews the leases of those that it issued."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._running: dict[str, tuple[int, str]] = {}
        self._keeper: threading.Thread | None = None

    def issue(self, seq: int, tools: tuple[str, ...], origin: Caller, session: str) -> str:
        """Store a running call, inside the transaction of its record `seq`, and return its token."""
        now, token = Moment.now(), f"{seq}.{secrets.token_hex(16)}"
        if self._keeper is None:
            for left, renewed in self._database.run(SCHEMA, "SELECT seq, renewed FROM frames"):
                if abs(now.since(Moment.of(renewed))) > _ABANDONED_SECONDS:
                    self._database.run(SCHEMA, "DELETE FROM frames WHERE seq = ?", (left,))
            self._keeper = threading.Thread(
                target=_keep, args=[weakref.WeakMethod(self.renew)], name="etdi-frames", daemon=True
            )
            self._keeper.start()
        acting = Caller(origin.user, origin.claims, origin.roles, origin.scopes, is_tool=True)
        frame, key = _encode(Frame(seq, tools, acting, session, machine(), os.getpid())), _key(token)
        self._database.run(SCHEMA, "INSERT INTO frames VALUES (?, ?, ?, ?)", (*key, frame, now.text))
        self._running[token] = key
        return token

    def redeem(self, token: object) -> Frame | None:
        """Return the running call that a token stands for, or None if it is forged or its call has ended."""
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            return None
        query = "SELECT frame, renewed FROM frames WHERE seq = ? AND digest = ?"
        for text, renewed in self._database.run(SCHEMA, query, _key(token)):
            frame, leased = _decode(text), abs(Moment.now().since(Moment.of(renewed))) < LEASE_SECONDS
            if leased and (frame.machine != machine() or is_alive(frame.pid)):
                return frame
        return None

    def revoke(self, token: str) -> None:
        """End a token. If the store fails now, the token still ends with its lease, which is no longer renewed."""
        if key := self._running.pop(token, None):
            self._database.run(SCHEMA, "DELETE FROM frames WHERE seq = ? AND digest = ?", key)

    def renew(self) -> None:
        """Extend the lease of each running call."""
        update = "UPDATE frames SET renewed = ? WHERE seq = ? AND digest = ? RETURNING 1"
        try:
            if self._running:
                with self._database.transaction():
                    for token, key in self._running.copy().items():
                        if not self._database.run(SCHEMA, update, (Moment.now().text, *key)):
                            self._running.pop(token, None)  # its transaction was rolled back
        except Exception as error:
            logging.getLogger("etdi").error("the tokens of running calls were not renewed: %s", explain(error))


def _keep(renewal: "weakref.WeakMethod[Callable[[], None]]") -> None:
    """Renew leases until the `Tokens` object is gone. A strong reference would keep it, and this thread, for ever."""
    while renew := renewal():
        renew()
        del renew
        time.sleep(LEASE_SECONDS / 4)


def _encode(frame: Frame) -> str:
    try:
        return msgspec.json.encode(frame).decode()
    except UnicodeEncodeError:  # a lone surrogate, in a tool's name or a claim
        return jsontext.compact(msgspec.to_builtins(frame))


def _decode(text: str) -> Frame:
    try:
        return _decoder.decode(text)
    except msgspec.DecodeError:
        return msgspec.convert(json.loads(text), Frame)


def _key(token: str) -> tuple[int, str]:
    return int(token.partition(".")[0]), hashlib.sha256(token.encode()).hexdigest()
