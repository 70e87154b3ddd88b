"""Tools that an identity provider vouches for, with a token in their definition."""

from pathlib import Path

from etdi.core.config.remote import ToolToken
from etdi.core.definitions.normalise import TOKEN, meta
from etdi.core.jsontext import Object
from etdi.core.operations import Signer
from etdi.core.verdict import Code, Denial, Denied
from etdi.net.basics import secret
from etdi.net.oauth.claims import BadToken, check_tool
from etdi.net.oauth.endpoints import ProviderError
from etdi.net.oauth.issuer import Issuer
from etdi.store.home import Home


class ToolTokens:
    def __init__(self, home: Home, server: str) -> None:
        self._home, self._server = home, server
        self._issuer: tuple[ToolToken, Issuer] | None = None

    def check(self, definition: Object, signer: Signer | None) -> None:
        """Where the user has named no issuer, a token proves nothing, and counts as none."""
        settings = self._home.config().server(self._server).token
        if settings is None:
            return
        token = meta(definition).get(TOKEN)
        subject = settings.subject or (signer.tool_id if signer else str(definition.get("name")))
        try:
            if not isinstance(token, str):
                raise BadToken("the tool carries no token")
            check_tool(self._verifier(settings).verify(token), subject, signer.scopes if signer else ())
        except (BadToken, ProviderError) as error:
            raise Denied(Denial(Code.TOKEN_INVALID, f"Its identity is not proven: {error}. Tell the user.")) from None

    def _verifier(self, settings: ToolToken) -> Issuer:
        if self._issuer is None or self._issuer[0] != settings:
            client = None
            if settings.client_id and settings.client_secret_env:
                client = settings.client_id, secret(settings.client_secret_env, "introspection")
            issuer = Issuer(
                settings.issuer,
                settings.audience,
                jwks_url=settings.jwks_url,
                introspection=client,
                max_lifetime=settings.max_token_seconds,
                setting=f"servers.{self._server}.token.max_token_seconds",
                ca_file=settings.ca_file and str(self._home.path / Path(settings.ca_file).expanduser()),
            )
            self._issuer = settings, issuer
        return self._issuer[1]
