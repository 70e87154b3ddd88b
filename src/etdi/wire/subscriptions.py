"""Telling the host that its lists have changed, in either era."""

from msgspec import Struct

from etdi.wire import envelopes
from etdi.wire.envelopes import ServerMessage
from etdi.wire.host import HostSide
from etdi.wire.messages import SUBSCRIPTION, Id, Request, as_id, member

ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class Listen(Struct):
    request: Request
    acknowledged: bool  # by etdi, in the server's place
    forwarded: bool = False


class Subscriptions:
    def __init__(self, host: HostSide) -> None:
        self._host = host
        self._listens: dict[Id, Listen] = {}

    def add(self, request: Request, acknowledge: bool) -> None:
        """While a review waits, etdi has changes of its own to announce, whatever the server supports."""
        self._listens = {listen.request.id: listen for listen in self.live()}
        self._listens[request.id] = Listen(request, acknowledge)
        if acknowledge:
            wanted = member(request.params, "notifications")
            self._host.notify(ACKNOWLEDGED, {"_meta": {SUBSCRIPTION: request.id}, "notifications": wanted})

    def live(self) -> list[Listen]:
        is_open = self._host.open
        return [
            listen for key, listen in self._listens.items() if key in is_open and is_open[key].request is listen.request
        ]

    def is_second_acknowledgement(self, message: ServerMessage) -> bool:
        if message.method != ACKNOWLEDGED:
            return False
        key = as_id(member(envelopes.value(message.params), "_meta").get(SUBSCRIPTION))
        return key in self._listens and self._listens[key].acknowledged

    def announce(self, listed: str, *, to_session: bool) -> None:
        method = f"notifications/{listed}/list_changed"
        if to_session:
            self._host.notify(method)
        for listen in self.live():
            if member(listen.request.params, "notifications").get(f"{listed}ListChanged") is True:
                self._host.notify(method, {"_meta": {SUBSCRIPTION: listen.request.id}})
