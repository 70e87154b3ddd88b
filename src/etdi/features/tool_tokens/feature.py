"""The check that a tool carries a valid token from the issuer that the user named for its server."""

from typing import TYPE_CHECKING

from etdi.core.config.remote import ToolToken
from etdi.core.definitions.normalise import TOKEN, meta
from etdi.core.verdict import Code, Denial, Denied
from etdi.gate.context import CallContext
from etdi.gate.feature import Feature, Needs, ServerContext
from etdi.net.oauth.claims import BadToken, check_tool
from etdi.net.variables import read_secret
from etdi.store.home import Home

if TYPE_CHECKING:  # HTTP is slow to import, and every command loads this module
    from etdi.net.oauth.issuer import Issuer


class ToolTokens(Feature):
    """Denies a call with `TOKEN_INVALID` if the tool's token is missing or wrong, or cannot be verified."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._issuers: dict[str, tuple[ToolToken, Issuer]] = {}  # by server, with the settings that each was made from

    def prepare(self, server: ServerContext) -> Needs:
        return Needs(may_wait=True)

    def check(self, call: CallContext) -> None:
        from etdi.net.oauth.endpoints import ProviderError

        settings, signer = call.settings.token, call.signer
        if settings is None or not (call.operation.is_call and call.definition):
            return
        token = meta(call.definition).get(TOKEN)
        subject = settings.subject or (signer.tool_id if signer else call.operation.name)
        try:
            if not isinstance(token, str):
                raise BadToken("the tool carries no token")
            check_tool(self._issuer(call.server, settings).verify(token), subject, signer.scopes if signer else ())
        except (BadToken, ProviderError) as error:
            raise Denied(Denial(Code.TOKEN_INVALID, f"Its identity is not proven: {error}.")) from None

    def _issuer(self, server: str, settings: ToolToken) -> "Issuer":
        """Return the server's verifier. It is kept with its cached keys until the server's settings change."""
        from etdi.net import tls
        from etdi.net.oauth.issuer import Issuer

        if server not in self._issuers or self._issuers[server][0] != settings:
            client = None
            if settings.client_id and settings.client_secret_env:
                secret = read_secret(settings.client_secret_env, f"servers.{server}.token.client_secret_env")
                client = settings.client_id, secret
            issuer = Issuer(
                settings.issuer,
                settings.audience,
                jwks_url=settings.jwks_url,
                introspection=client,
                max_lifetime=settings.max_token_seconds,
                setting=f"servers.{server}.token.max_token_seconds",
                ca_file=tls.configured_file(self.home.path, settings.ca_file),
            )
            self._issuers[server] = settings, issuer
        return self._issuers[server][1]


FEATURE = ToolTokens
