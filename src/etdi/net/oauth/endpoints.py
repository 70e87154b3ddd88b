"""Requests to an identity provider's endpoints, each of which answers with a JSON object."""

import base64
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

from etdi.core import jsontext
from etdi.core.jsontext import Object
from etdi.core.urls import is_secure
from etdi.net.cache import Unavailable
from etdi.net.fetch import FetchFailed, fetch


class ProviderError(Unavailable):
    """The identity provider gave no usable answer, so nothing is known of the token. `status` is HTTP's, if any."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def basic_authorization(client_id: str, client_secret: str) -> dict[str, str]:
    """Make the header by which a client proves who it is. RFC 6749, section 2.3.1, escapes both parts first."""
    pair = f"{quote(client_id, safe='')}:{quote(client_secret, safe='')}"
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


def request(
    what: str,
    url: object,
    form: dict[str, str] | None = None,
    headers: dict[str, str] | None = None,
    ca_file: Path | None = None,
) -> Object:
    """GET an endpoint, or POST a `form` to it. `what` names the endpoint in messages. Raises `ProviderError`.

    `url` may come from the provider's metadata, so it can be any JSON value.
    """
    subject = f"the identity provider's {what}"
    if not isinstance(url, str) or not is_secure(url):
        raise ProviderError(f"{subject} has no https address")
    body, headers = None, {"Accept": "application/json", **(headers or {})}
    if form:
        body, headers["Content-Type"] = urlencode(form).encode(), "application/x-www-form-urlencoded"
    try:
        answer = fetch(url, body, headers, ca_file=ca_file)
    except FetchFailed as error:
        raise ProviderError(f"{subject} {error}") from None
    if answer.status != 200:
        raise ProviderError(f"{subject} answered with HTTP {answer.status}", answer.status)
    try:
        document = jsontext.parse(answer.body)
    except jsontext.BadJson:
        document = None
    if not isinstance(document, dict):
        raise ProviderError(f"{subject} did not answer with a JSON object")
    return document


def discover(issuer: str, ca_file: Path | None = None) -> Object:
    """Fetch the issuer's metadata, by OpenID Connect Discovery or else by RFC 8414."""
    parts = urlsplit(issuer.rstrip("/"))
    try:
        found = request("metadata", f"{parts.geturl()}/.well-known/openid-configuration", ca_file=ca_file)
    except ProviderError as error:
        if not 400 <= error.status < 500:
            raise
        url = parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl()
        found = request("metadata", url, ca_file=ca_file)
    if found.get("issuer") != issuer:
        raise ProviderError("the identity provider's metadata names another issuer; even a final slash counts")
    return found
