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
RETRY_SECONDS = (1.0, 5.0, 30.0, 300.0)  # the wait after each failure; the alert is given up after one more
_CLAIM_SECONDS = 30.0  # how long other processes leave an alert to the one that is sending it
_EXIT_SECONDS = 1.0  # how long a process that exits waits for an alert to go out
_LONGEST_SECONDS = 360.0  # more than any of the waits above
_PREFIX = "whsec_"

log = logging.getLogger("etdi")


def secret(home: Home) -> bytes:
    """Return the key that signs alerts, and make its file if there is none yet."""
    path = home.path / home.config().alerts.secret_file
    try:
        if not path.exists():
            with home.database.transaction():  # as a lock
                if not path.exists():
                    draft = path.with_name(f"{path.name}.new")
                    draft.touch(mode=0o600)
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


def post(home: Home, alert_id: str, body: str) -> None:
    """Make one attempt to send an alert. The URL is often a secret itself, so no message quotes it."""
    from etdi.net.fetch import FetchFailed, fetch  # slow to import, and most alerts have no webhook

    if not (url := home.config().alerts.webhook):
        raise ConfigError(f"{home.path / 'etdi.toml'}: [alerts] has no webhook")
    now = int(time.time())
    signature = base64.b64encode(hmac.digest(secret(home), f"{alert_id}.{now}.{body}".encode(), "sha256")).decode()
    headers = {
        "content-type": "application/json",
        "webhook-id": alert_id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{signature}",
    }
    try:
        answer = fetch(url, body.encode(), headers, read_body=False)
    except FetchFailed as error:
        raise Refused(f"the webhook {error}") from None
    if not 200 <= answer.status < 300:
        raise Refused(f"the webhook answered with status {answer.status}")


def message(kind: str, stamp: str, data: Object) -> str:
    """Write the body of a request, in the form that Standard Webhooks recommends."""
    return jsontext.compact({"type": kind, "timestamp": stamp, "data": data})


class Outbox:
    """The alerts that wait to be sent, and the thread that sends them while there are any."""

    def __init__(self, home: Home) -> None:
        self._home, self._database = home, home.database
        self._has_new, self._is_idle, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._started = self._sending = False

    def put(self, alert_id: str, body: str) -> None:
        """Queue an alert within its own transaction. The sending thread cannot use the store until that has ended."""
        self._database.run(SCHEMA, "INSERT INTO outbox VALUES (?, ?, 0, 0)", (alert_id, body))
        self._wake()

    def start(self) -> None:
        """Send what other processes left behind."""
        if not self._started:
            self._wake()

    def _wake(self) -> None:
        """Tell the sending thread that there is work, and start it if it is not running."""
        with self._lock:
            self._is_idle.clear()
            self._has_new.set()
            if not self._sending:
                self._started = self._sending = True
                threading.Thread(target=self._work, name="etdi-webhook", daemon=True).start()
                atexit.register(self._is_idle.wait, _EXIT_SECONDS)

    def _send_due(self) -> None:
        """Send each alert that is due. It is claimed first, so that no other process sends it too."""
        # No wait is this long, unless the clock was set back.
        self._database.run(SCHEMA, "UPDATE outbox SET due = 0 WHERE due > ?", (time.time() + _LONGEST_SECONDS,))
        claim = "UPDATE outbox SET due = ? WHERE id = ? AND due <= ? RETURNING body, tries"
        for (alert_id,) in self._database.run(SCHEMA, "SELECT id FROM outbox WHERE due <= ?", (time.time(),)):
            now = time.time()
            for body, tries in self._database.run(SCHEMA, claim, (now + _CLAIM_SECONDS, alert_id, now)):
                self._send(alert_id, body, tries)

    def _send(self, alert_id: str, body: str, tries: int) -> None:
        try:
            post(self._home, alert_id, body)
        except Exception as error:  # whatever went wrong counts as a try, or there would be no end to them
            reason = explain(error)
            log.warning("an alert was not sent: %s", reason)
            if tries < len(RETRY_SECONDS):
                retry = tries + 1, time.time() + RETRY_SECONDS[tries], alert_id
                self._database.run(SCHEMA, "UPDATE outbox SET tries = ?, due = ? WHERE id = ?", retry)
                return
            self._home.audit.append("alert-undelivered", None, alert=alert_id, reason=reason)
        self._database.run(SCHEMA, "DELETE FROM outbox WHERE id = ?", (alert_id,))

    def _work(self) -> None:
        """Send alerts as they fall due, until the outbox is empty."""
        while True:
            self._has_new.clear()
            try:
                self._send_due()
                due = self._database.run(SCHEMA, "SELECT MIN(due) FROM outbox")[0][0]
            except Exception as error:
                log.error("alerts were not sent: %s", explain(error))
                due = time.time() + _CLAIM_SECONDS
            with self._lock:
                if self._has_new.is_set():
                    continue
                self._is_idle.set()
                if due is None:
                    self._sending = False
                    atexit.unregister(self._is_idle.wait)
                    return
            self._has_new.wait(min(max(due - time.time(), 0), _LONGEST_SECONDS))
