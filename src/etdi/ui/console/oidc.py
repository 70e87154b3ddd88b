"""Signing in through an OpenID Connect provider."""

import base64
import hashlib
import hmac
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

from etdi.core.config.console import Oidc
from etdi.core.errors import ConfigError, Refused
from etdi.net.basics import is_private, trusting
from etdi.net.oauth import endpoints
from etdi.net.oauth.issuer import Issuer
from etdi.ui.console.access import ConsoleUser, same_secret


class OidcClient:
    """The authorization code flow with PKCE.

    An attempt is a random text in the browser's cookie. Its state, nonce and verifier are derived from that,
    so they hold for that browser alone, and attempts that nobody finishes take no memory.
    """

    def __init__(self, settings: Oidc, callback: str, home: Path) -> None:
        self._settings, self._callback, self._key = settings, callback, secrets.token_bytes()
        self._credentials: dict[str, str] = {}
        if not is_private(settings.issuer):
            raise ConfigError("etdi.toml: console.oidc.issuer must be https, or http on this machine")
        if variable := settings.client_secret_variable:
            if not os.environ.get(variable):
                raise ConfigError(f"etdi.toml: console.oidc.client_secret_variable names {variable}, which is not set")
            self._credentials = endpoints.basic(settings.client_id, os.environ[variable])
        self._ca_file = settings.ca_file and str(home / Path(settings.ca_file).expanduser())
        trusting(self._ca_file)  # a wrong file stops the start
        self._issuer = Issuer(
            settings.issuer,
            settings.client_id,
            max_lifetime=settings.max_token_seconds,
            setting="console.oidc.max_token_seconds",
            ca_file=self._ca_file,
        )

    def address(self, attempt: str) -> str:
        """Where to send the browser."""
        endpoint = self._issuer.metadata().get("authorization_endpoint")
        if not (isinstance(endpoint, str) and is_private(endpoint)):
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
        """`answer` is the query that the provider sent the browser back with."""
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
        tokens = endpoints.ask("token endpoint", endpoint, form, self._credentials, self._ca_file)
        claims = self._issuer.verify(str(tokens.get("id_token", "")))
        if claims.get("nonce") != self._derive("nonce", attempt):
            raise Refused("the ID token belongs to another sign-in")
        if claims.get("azp", settings.client_id) != settings.client_id:
            raise Refused("the ID token was issued to another client")
        return ConsoleUser.from_claims(claims, settings)

    def _derive(self, purpose: str, attempt: str) -> str:
        return hmac.new(self._key, f"{purpose} {attempt}".encode(), "sha256").hexdigest()


def _s256(verifier: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
