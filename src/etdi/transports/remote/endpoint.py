"""All that the command line, the configuration and the environment say of how to reach one server."""

import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from msgspec import Struct

from etdi.core import jsontext
from etdi.core.config.remote import Http
from etdi.core.errors import ConfigError
from etdi.net.basics import is_loopback, is_private, secret, trusting
from etdi.store.home import Home
from etdi.transports.remote.address import Address
from etdi.transports.target import Target


class RemoteServer(Struct, frozen=True):
    name: str
    address: Address
    http: Http
    sse: bool
    headers: dict[str, str]  # by names in lower case
    client_secret: str | None
    home: Path
    may_use_sign_in: bool = True  # the one that `etdi login` stored, which is a person's own

    @classmethod
    def of(cls, home: Home, name: str, target: Target) -> "RemoteServer":
        settings, address = home.config().server(name), Address.parse(target.url or "")
        http, environment = settings.http, {**os.environ, **settings.environment(os.environ), **target.env}
        headers = {"authorization": address.authorization} if address.authorization else {}
        for header, variable in (http.headers_env | target.headers_env).items():
            value = headers[header.lower()] = secret(variable, f"the header {header}", environment)
            if not value.isprintable():
                raise ConfigError(f"the variable {variable} holds a line break or another control character")
        if headers and not (is_private(address.url) or http.allow_http):
            raise ConfigError(
                "the server's headers would cross the network unencrypted; that needs an https URL,"
                f" or allow_http = true under [servers.{name}.http]"
            )
        variable = http.oauth.client_secret_env or ""
        client_secret = secret(variable, "the client's secret", environment) if variable else None
        may_use_sign_in = not target.for_others or settings.shared or http.oauth.grant == "client_credentials"
        return cls(name, address, http, target.sse or http.sse, headers, client_secret, home.path, may_use_sign_in)

    @property
    def sign_in_folder(self) -> Path:
        """A sign-in belongs to one name and one URL, so it never follows a name to another server."""
        return self.home / "sign-in" / jsontext.digest([self.name, self.address.sign_in_key])[:32]

    def make_sign_in_folder(self) -> None:
        for folder in (self.home, self.sign_in_folder.parent, self.sign_in_folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def file(self, name: str | None) -> Path | None:
        return self.home / Path(name).expanduser() if name else None

    def tls(self) -> ssl.SSLContext | None:
        """None for the system's own authorities, and no client certificate."""
        ca, cert, key = map(self.file, (self.http.ca_file, self.http.cert_file, self.http.key_file))
        if not (ca or cert):
            return None
        context = trusting(ca) or ssl.create_default_context()
        try:
            if cert:
                context.load_cert_chain(cert, key, password="")  # or OpenSSL would ask for one on the host's terminal
        except OSError:
            raise ConfigError(f"{cert}: this is not a readable PEM certificate with its unencrypted key") from None
        return context


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    direct = is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc)
    return None if direct else getproxies().get(parts.scheme)
