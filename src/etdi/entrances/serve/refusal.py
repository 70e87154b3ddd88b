"""Answering a request with an HTTP error."""

from typing import Any

from etdi.wire import messages
from etdi.wire.messages import Id

RETRY = {"Retry-After": "1"}


class Refusal(Exception):
    """An HTTP error with a JSON-RPC body. Its reason is in etdi's words, and quotes nothing of the request."""

    def __init__(
        self,
        status: int,
        reason: str,
        headers: dict[str, str] | None = None,
        code: int = messages.INVALID_REQUEST,
        data: Any = None,
    ) -> None:
        super().__init__(reason)
        self.status, self.headers = status, headers or {}
        self._error = {"code": code, "message": reason, **({"data": data} if data else {})}

    def body(self, request: Id | None) -> bytes:
        return messages.encode({"id": request, "error": self._error})
