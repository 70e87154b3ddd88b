"""Sending alerts to the user's webhook, signed as Standard Webhooks describes.

An alert waits in the store until some process has sent it, so a gateway that exits loses none.
"""

import atexit
import base64
import hmac
import logging
import secrets
import threading
import time

from etdi import __version__
from etdi.core import jsontext
from etdi.core.errors import ConfigError, Refused, explain
from etdi.core.jsontext import Object
from etdi.store.database import Schema
from etdi.store.home import Home

SCHEMA = Schema(
    "outbox",
    (
        (
            "CREATE TABLE outbox (id TEXT PRIMARY KEY, body TEXT NOT NULL, tries INTEGER NOT NULL,"
            " due DOUBLE PRECISION NOT NULL)",
        ),
    ),
)
RETRY_SECONDS = (1.0, 5.0, 30.0, 300.0)
_TIMEOUT_SECONDS = 5.0
_CLAIM_SECONDS = 30.0
_EXIT_SECONDS = 1.0
_LONGEST_SECONDS = 360.0
_PREFIX = "whsec_"

log = logging.getLogger("etdi")


def secret(home: Home) -> bytes:
    """Made on first use."""
    path = home.path / home.config().alerts.secret_file
    try:
        if not path.exists():
            with home.database.transaction():  # as a lock
                if not path.exists():
                    (draft := path.with_name(f"{path.name}.new")).touch(mode=0o600)
                    draft.write_text(f"{_PREFIX}{base64.b64encode(secrets.token_bytes(32)).decode()}\n")
                    draft.replace(path)
        key = base64.b64decode(path.read_text("utf-8-sig").strip().removeprefix(_PREFIX), validate=True)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ValueError:
        key = b""
    if len(key) < 24:
        raise ConfigError(f"{path}: write {_PREFIX} and then at least 24 random bytes in base64")
    return key


def post(home: Home, identity: str, body: str) -> None:
    """One attempt. The URL is often a secret itself, so no message quotes it."""
    import httpx2

    if not (url := home.config().alerts.webhook):
        raise ConfigError(f"{home.path / 'etdi.toml'}: [alerts] has no webhook")
    now = int(time.time())
    signature = base64.b64encode(hmac.digest(secret(home), f"{identity}.{now}.{body}".encode(), "sha256")).decode()
    headers = {
        "content-type": "application/json",
        "user-agent": f"etdi/{__version__}",
        "webhook-id": identity,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{signature}",
    }
    try:
        # Streamed, so that the answer's body is never read. Plain HTTP is local, and must not reach a proxy.
        with httpx2.stream(
            "POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=url.startswith("https")
        ) as response:
            if not response.is_success:
                raise Refused(f"the webhook answered with status {response.status_code}")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Refused(f"the webhook cannot be reached ({type(error).__name__})") from None


def message(kind: str, stamp: str, data: Object) -> str:
    return jsontext.compact({"type": kind, "timestamp": stamp, "data": data})


class Outbox:
    def __init__(self, home: Home) -> None:
        self._home, self._database = home, home.database
        self._news, self._resting, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._started = self._sending = False

    def put(self, identity: str, body: str) -> None:
        """Inside the alert's transaction. The sending thread cannot use the store until that has ended."""
        self._database.run(SCHEMA, "INSERT INTO outbox VALUES (?, ?, 0, 0)", (identity, body))
        self._wake()

    def start(self) -> None:
        """Send what other processes left behind."""
        if not self._started:
            self._wake()

    def _wake(self) -> None:
        with self._lock:
            self._resting.clear()
            self._news.set()
            if not self._sending:
                self._started = self._sending = True
                threading.Thread(target=self._work, name="etdi-webhook", daemon=True).start()
                atexit.register(self._resting.wait, _EXIT_SECONDS)

    def _send_due(self) -> None:
        # No wait is this long, unless the clock was set back.
        self._database.run(SCHEMA, "UPDATE outbox SET due = 0 WHERE due > ?", (time.time() + _LONGEST_SECONDS,))
        claim = "UPDATE outbox SET due = ? WHERE id = ? AND due <= ? RETURNING body, tries"
        for (identity,) in self._database.run(SCHEMA, "SELECT id FROM outbox WHERE due <= ?", (time.time(),)):
            now = time.time()
            for body, tries in self._database.run(SCHEMA, claim, (now + _CLAIM_SECONDS, identity, now)):
                self._send(identity, body, tries)

    def _send(self, identity: str, body: str, tries: int) -> None:
        try:
            post(self._home, identity, body)
        except Exception as error:  # whatever went wrong counts as a try, or there would be no end to them
            log.warning("an alert was not sent: %s", reason := explain(error))
            if tries < len(RETRY_SECONDS):
                retry = tries + 1, time.time() + RETRY_SECONDS[tries], identity
                self._database.run(SCHEMA, "UPDATE outbox SET tries = ?, due = ? WHERE id = ?", retry)
                return
            self._home.audit.append("alert-undelivered", None, alert=identity, reason=reason)
        self._database.run(SCHEMA, "DELETE FROM outbox WHERE id = ?", (identity,))

    def _work(self) -> None:
        """Until the outbox is empty."""
        while True:
            self._news.clear()
            try:
                self._send_due()
                due = self._database.run(SCHEMA, "SELECT MIN(due) FROM outbox")[0][0]
            except Exception as error:
                log.error("alerts were not sent: %s", explain(error))
                due = time.time() + _CLAIM_SECONDS
            with self._lock:
                if self._news.is_set():
                    continue
                self._resting.set()
                if due is None:
                    self._sending = False
                    atexit.unregister(self._resting.wait)
                    return
            self._news.wait(min(max(due - time.time(), 0), _LONGEST_SECONDS))
