"""Asking an identity provider."""

import base64
import time
from functools import cache
from urllib.parse import quote, urlsplit

import httpx2

from etdi.core import jsontext, limits
from etdi.core.errors import EtdiError
from etdi.core.jsontext import Object
from etdi.net.basics import is_loopback, is_private, trusting

__all__ = ["ProviderError", "ask", "basic", "discover", "is_loopback", "is_private"]

_SECONDS = 5.0


class ProviderError(EtdiError):
    """The identity provider cannot be asked, so nothing is known of the token."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@cache
def _client(ca_file: str | None, direct: bool) -> httpx2.Client:
    verify = trusting(ca_file) or True
    # Naming a transport keeps a proxy from seeing what is sent to this machine in the clear.
    transport = httpx2.HTTPTransport(verify=verify) if direct else None
    return httpx2.Client(verify=verify, transport=transport, timeout=_SECONDS, headers={"Accept": "application/json"})


def basic(client_id: str, client_secret: str) -> dict[str, str]:
    """RFC 6749, section 2.3.1, escapes both parts first."""
    pair = f"{quote(client_id, safe='')}:{quote(client_secret, safe='')}"
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


def ask(
    what: str,
    url: object,
    form: dict[str, str] | None = None,
    headers: dict[str, str] | None = None,
    ca_file: str | None = None,
) -> Object:
    """GET, or POST a `form`. Redirects are not followed. `what` names the endpoint in messages."""
    subject = f"the identity provider's {what}"
    if not isinstance(url, str) or not is_private(url):
        raise ProviderError(f"{subject} has no https address")
    body, deadline = bytearray(), time.monotonic() + _SECONDS
    client = _client(ca_file, is_loopback(urlsplit(url).hostname or ""))
    try:
        with client.stream("POST" if form else "GET", url, data=form, headers=headers) as response:
            if response.status_code != 200:
                raise ProviderError(f"{subject} answered with HTTP {response.status_code}", response.status_code)
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > limits.MIB or time.monotonic() > deadline:
                    raise ProviderError(f"{subject} sent over 1 MiB, or was too slow")
        answer = jsontext.parse(bytes(body))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ProviderError(f"{subject} cannot be reached ({type(error).__name__})") from None
    except jsontext.BadJson:
        answer = None
    if not isinstance(answer, dict):
        raise ProviderError(f"{subject} did not answer with a JSON object")
    return answer


def discover(issuer: str, ca_file: str | None = None) -> Object:
    """The issuer's metadata, by OpenID Connect Discovery or else by RFC 8414."""
    parts = urlsplit(issuer.rstrip("/"))
    try:
        found = ask("metadata", f"{parts.geturl()}/.well-known/openid-configuration", ca_file=ca_file)
    except ProviderError as error:
        if not 400 <= error.status < 500:
            raise
        url = parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl()
        found = ask("metadata", url, ca_file=ca_file)
    if found.get("issuer") != issuer:
        raise ProviderError("the identity provider's metadata names another issuer; even a final slash counts")
    return found
