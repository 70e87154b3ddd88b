"""The cache of downloads: key sets, identity providers' metadata, revocation data and API contracts.

A download is used until it is due again. If the next attempt fails, the old one may be used for a grace period. The
failure is remembered too, so that a service which is down is not contacted for every call.
"""

import threading
import time
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from etdi.core import limits
from etdi.core.errors import EtdiError

RETRY_SECONDS = 10.0  # the least time between fetches that a server can bring about, and after a failure
FINAL = "final"  # an answer that nothing replaces, so that an older one cannot be replayed over it
LARGEST = 32 * limits.MIB


class Unavailable(EtdiError):
    """Something cannot be downloaded, through the fault of the service that offers it.

    `reason` is why the last attempt failed, without the words that the cache puts around it.
    """

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or message


def download(url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
    """Fetch a document that may be large, and raise `Unavailable` for anything but a whole answer with status 200."""
    from etdi.net.fetch import FetchFailed, fetch  # slow to import, and pinned keys need no download

    try:
        answer = fetch(url, body, headers, max_bytes=LARGEST)
    except FetchFailed as error:
        raise Unavailable(f"its address {error}") from None
    if answer.status != 200:
        raise Unavailable(f"the answer was HTTP {answer.status}")
    return answer.body


class Download(Struct, frozen=True):
    """The last good answer for one name, and how the last attempt to renew it went."""

    answer: str | None = None
    fetched: float = 0.0  # when the answer came
    tried: float = 0.0  # when the last attempt ended
    failure: str = ""  # why it failed, if it did

    def is_younger_than(self, seconds: float) -> bool:
        return self.answer is not None and _is_within(self.fetched, seconds)


def _is_within(moment: float, seconds: float) -> bool:
    """Whether the moment is that recent. A clock that was set back makes an entry due, rather than fresh for longer."""
    return 0 <= time.time() - moment < seconds


class DownloadStorage(Protocol):
    """A place where downloads outlast the process."""

    def load(self, name: str) -> Download: ...

    def save(self, name: str, download: Download) -> None: ...


class FetchCache:
    """Remembers downloads by name. Threads may share one, and only one of them fetches at a time.

    With a `storage`, all gateways share the downloads and a restart does not need the network. With `allow_stale`,
    an answer in its grace period is used with no attempt to renew it: that is for callers that hold the store's lock.
    """

    def __init__(
        self, storage: DownloadStorage | None = None, *, allow_stale: bool = False, retry_seconds: float = RETRY_SECONDS
    ) -> None:
        self._storage, self._allow_stale, self._retry_seconds = storage, allow_stale, retry_seconds
        self._entries: dict[str, Download] = {}
        self._lock = threading.RLock()  # one fetch may need another: a key set's address is in the metadata

    def get(
        self, name: str, what: str, fetch: Callable[[], str], every: float, grace: float, *, early: bool = False
    ) -> str:
        """Return what `fetch` gave at most `every` seconds ago, or up to `grace` seconds earlier while it fails.

        `early` renews the answer before it is due, unless that was tried a moment ago. `what` names the download in
        messages. Both `fetch` and this method raise `Unavailable`.
        """
        interval = min(every, self._retry_seconds) if early else every
        entry = self._entries.get(name, Download())
        if self._is_due(entry, interval):  # otherwise there is no need to wait for another thread's fetch
            with self._lock:
                entry = self._latest(name, interval)
                stale_will_do = self._allow_stale and not early and entry.is_younger_than(every + grace)
                if self._is_due(entry, interval) and not stale_will_do:
                    entry = self._renew(name, entry, fetch)
                self._entries[name] = entry
        if entry.answer is None or (entry.failure and not entry.is_younger_than(every + grace)):
            stale = "" if entry.answer is None else ", and the last answer is past its grace period"
            raise Unavailable(f"{what} cannot be had, as {entry.failure}{stale}", entry.failure)
        return entry.answer

    def _is_due(self, entry: Download, interval: float) -> bool:
        if entry.answer == FINAL or entry.is_younger_than(interval):
            return False
        return not (entry.failure and _is_within(entry.tried, min(interval, self._retry_seconds)))

    def _latest(self, name: str, interval: float) -> Download:
        """Look for an entry that another thread or another gateway has renewed meanwhile."""
        entry = self._entries.get(name, Download())
        return self._storage.load(name) if self._storage and self._is_due(entry, interval) else entry

    def _renew(self, name: str, entry: Download, fetch: Callable[[], str]) -> Download:
        try:
            answer = fetch()
        except Unavailable as error:
            entry = replace(entry, tried=time.time(), failure=str(error))
        else:
            now = time.time()
            entry = Download(answer, fetched=now, tried=now)
        if self._storage:
            self._storage.save(name, entry)
        return entry
