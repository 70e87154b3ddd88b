"""Signing in to the console through an OpenID Connect provider."""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

from etdi.core.config.console import Oidc
from etdi.core.errors import ConfigError, Refused
from etdi.core.urls import is_secure
from etdi.net import tls
from etdi.net.oauth import endpoints
from etdi.net.oauth.issuer import Issuer
from etdi.net.variables import read_secret
from etdi.ui.console.access import ConsoleUser, same_secret


class OidcClient:
    """Runs the authorization code flow with PKCE.

    An attempt is a random text in the browser's cookie. Its state, nonce and verifier are derived from that,
    so they hold for that browser alone, and attempts that nobody finishes take no memory.
    """

    def __init__(self, settings: Oidc, callback: str, home: Path) -> None:
        self._settings, self._callback, self._key = settings, callback, secrets.token_bytes()
        self._credentials: dict[str, str] = {}
        if not is_secure(settings.issuer):
            raise ConfigError("etdi.toml: console.oidc.issuer must be https, or http on this machine")
        if variable := settings.client_secret_variable:
            secret = read_secret(variable, "console.oidc.client_secret_variable")
            self._credentials = endpoints.basic_authorization(settings.client_id, secret)
        self._ca_file = tls.configured_file(home, settings.ca_file)
        tls.check_file(self._ca_file)
        self._issuer = Issuer(
            settings.issuer,
            settings.client_id,
            max_lifetime=settings.max_token_seconds,
            setting="console.oidc.max_token_seconds",
            ca_file=self._ca_file,
        )

    def address(self, attempt: str) -> str:
        """Return the provider's URL to which the browser is sent to sign in."""
        endpoint = self._issuer.metadata().get("authorization_endpoint")
        if not (isinstance(endpoint, str) and is_secure(endpoint)):
            raise Refused("the identity provider's authorization endpoint has no https address")
        query = {
            "response_type": "code",
            "client_id": self._settings.client_id,
            "redirect_uri": self._callback,
            "scope": " ".join(dict.fromkeys(["openid", *self._settings.scopes])),
            "state": self._derive("state", attempt),
            "nonce": self._derive("nonce", attempt),
            "code_challenge": _s256(self._derive("verifier", attempt)),
            "code_challenge_method": "S256",
        }
        return endpoint + ("&" if "?" in endpoint else "?") + urlencode(query)

    def finish(self, attempt: str, answer: Mapping[str, str]) -> ConsoleUser:
        """Exchange the code for an ID token, and return its user. Raises `Refused` or `ProviderError`.

        `answer` is the query that the provider sent the browser back with.
        """
        settings = self._settings
        if not (attempt and same_secret(answer.get("state", ""), self._derive("state", attempt))):
            raise Refused("this sign-in was not started in this browser, or took too long")
        if answer.get("iss", settings.issuer) != settings.issuer:  # RFC 9207
            raise Refused("the answer came from another identity provider")
        if "code" not in answer:
            raise Refused("the identity provider did not sign you in")
        form = {
            "grant_type": "authorization_code",
            "code": answer["code"],
            "redirect_uri": self._callback,
            "code_verifier": self._derive("verifier", attempt),
        }
        if not self._credentials:
            form["client_id"] = settings.client_id
        endpoint = self._issuer.metadata().get("token_endpoint")
        tokens = endpoints.request("token endpoint", endpoint, form, self._credentials, self._ca_file)
        claims = self._issuer.verify(str(tokens.get("id_token", "")))
        if claims.get("nonce") != self._derive("nonce", attempt):
            raise Refused("the ID token belongs to another sign-in")
        if claims.get("azp", settings.client_id) != settings.client_id:
            raise Refused("the ID token was issued to another client")
        return ConsoleUser.from_claims(claims, settings)

    def _derive(self, purpose: str, attempt: str) -> str:
        """Compute an attempt's state, nonce or verifier, which nobody without this process's key can."""
        return hmac.new(self._key, f"{purpose} {attempt}".encode(), "sha256").hexdigest()


def _s256(verifier: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
