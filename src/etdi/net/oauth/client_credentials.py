"""Fetching a program's own access token, by the client credentials grant (RFC 6749, section 4.4)."""

import threading
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

from etdi.net.oauth import endpoints
from etdi.net.oauth.endpoints import ProviderError

_RETRY_SECONDS = 5.0
_ASSUMED_SECONDS = 60.0  # where the provider does not say how long a token lasts


class TokenSource:
    """Keeps one client supplied with a valid token. Threads may share one."""

    def __init__(
        self,
        token_url: str,
        client_id: str,
        client_secret: str,
        scopes: Iterable[str] = (),
        audience: str | None = None,
    ) -> None:
        self._url, self._headers = token_url, endpoints.basic_authorization(client_id, client_secret)
        self._form = {"grant_type": "client_credentials"}
        if scope := " ".join(scopes):
            self._form["scope"] = scope
        if audience:
            self._form["audience"] = audience  # Auth0's name
            if urlsplit(audience).scheme:
                self._form["resource"] = audience  # RFC 8707's, which must be a URI
        self._lock = threading.Lock()
        self._token, self._failure = "", ""
        self._renew_at = self._expires = 0.0

    def current(self) -> str:
        """Return a valid token, or raise `ProviderError`.

        A token is renewed halfway through its life, so that it outlasts a short outage of the provider.
        """
        with self._lock:
            if time.time() >= self._renew_at:
                try:
                    self._renew()
                except ProviderError as error:
                    self._failure, self._renew_at = str(error), time.time() + _RETRY_SECONDS
            if time.time() >= self._expires:
                raise ProviderError(self._failure or "the identity provider's token has expired already")
            return self._token

    def _renew(self) -> None:
        requested_at = time.time()
        answer = endpoints.request("token endpoint", self._url, self._form, self._headers)
        token, seconds = answer.get("access_token"), answer.get("expires_in")
        if not (token and isinstance(token, str)):
            raise ProviderError("the identity provider's token endpoint gave no access token")
        lifetime = seconds if isinstance(seconds, int | float) and 0 < seconds < 2**32 else _ASSUMED_SECONDS
        self._token, self._failure = token, ""
        self._renew_at, self._expires = requested_at + lifetime / 2, requested_at + lifetime
