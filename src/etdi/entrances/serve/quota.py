"""Limits on what one client may have under way, so that a flood leaves room for the others."""

from collections.abc import Hashable

from msgspec import Struct

from etdi.core import limits
from etdi.entrances.serve.refusal import RETRY, Refusal


class _Usage(Struct):
    requests: int = 0
    size: int = 0
    booked: float = 0.0  # when its requests so far would have been made, at the allowed rate


class Quota:
    """Limits each client's open `requests`, their total size, and their `rate` in requests a second.

    A burst may use one second's worth at once.
    """

    def __init__(self, requests: int, rate: float | None) -> None:
        self._requests, self._interval = requests, 1 / rate if rate else 0.0
        self._clients: dict[Hashable, _Usage] = {}

    def enter(self, client: Hashable, now: float) -> None:
        """Count a new request, or raise `Refusal`. Call `leave` when it ends."""
        usage = self._clients.setdefault(client, _Usage())
        if usage.requests >= self._requests:
            raise Refusal(429, "this client has too many requests open (serve.max_user_requests)", RETRY)
        if usage.booked >= now + 1:
            raise Refusal(429, "this client sends requests too fast (serve.max_user_rate)", RETRY)
        usage.requests += 1
        usage.booked = max(usage.booked, now) + self._interval

    def hold(self, client: Hashable, size: int) -> None:
        """Count bytes of a body, and raise `Refusal` if they are too many. Either way, `leave` gives them back."""
        usage = self._clients[client]
        usage.size += size
        if usage.size > limits.WAITING_BYTES:
            raise Refusal(429, "this client's open requests are too large together", RETRY)

    def leave(self, client: Hashable, size: int = 0) -> None:
        usage = self._clients[client]
        usage.requests -= 1
        usage.size -= size

    def sweep(self, now: float) -> None:
        """Forget the clients that have nothing open and have not used their rate lately."""
        self._clients = {
            client: usage for client, usage in self._clients.items() if usage.requests or usage.booked > now
        }
