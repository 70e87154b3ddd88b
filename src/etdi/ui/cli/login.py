"""`etdi login` and `etdi logout`."""

import asyncio
from typing import TYPE_CHECKING

import click

from etdi.core import masking
from etdi.core.config import check_name
from etdi.core.errors import UsageError
from etdi.core.visible import visible
from etdi.store.home import Home
from etdi.transports.target import Target
from etdi.ui.cli.common import given_target, header_option, local_user, protected_targets, require_person, url_option

if TYPE_CHECKING:
    from etdi.transports.remote.sign_in import SignIn


@click.command()
@click.argument("name")
@url_option
@header_option
@click.pass_obj
def login(home: Home, name: str, url: str | None, headers: tuple[str, ...]) -> None:
    """Sign in to a remote server, in your browser.

    Without --url, the URL is the configured one, or the one that a host runs NAME with, if etdi knows all of it.
    """
    require_person(home, "Signing in", [name])
    sign_in = _sign_in(home, name, url, headers)
    click.echo(visible(f"Signing in to {name} at {sign_in.endpoint.address.shown}"))
    issuer, scopes = asyncio.run(sign_in.login())
    home.audit.append("signed-in", name, by=local_user(), issuer=issuer, scopes=scopes)
    click.echo(visible(f"Signed in to {name} through {issuer}." + (f" Scopes: {' '.join(scopes)}" if scopes else "")))


@click.command()
@click.argument("name")
@url_option
@click.pass_obj
def logout(home: Home, name: str, url: str | None) -> None:
    """Delete the sign-in to a remote server, and ask its identity provider to revoke it."""
    revoked = asyncio.run(_sign_in(home, name, url, ()).logout())
    if revoked is None:
        click.echo(f"Nobody was signed in to {name}.")
        return
    home.audit.append("signed-out", name, by=local_user(), revoked=revoked)
    outcome = "revoked the tokens" if revoked else "did not confirm that it revoked the tokens"
    click.echo(f"Signed out of {name}. The identity provider {outcome}.")


def _sign_in(home: Home, name: str, url: str | None, headers: tuple[str, ...]) -> "SignIn":
    from etdi.transports.remote.endpoint import RemoteServer
    from etdi.transports.remote.sign_in import SignIn

    url = url or home.config().server(check_name(name)).url or _hosts_url(home, name)
    if not url:
        raise UsageError(f"the full URL of {name} is not known; give it with --url")
    return SignIn(RemoteServer.of(home, check_name(name), given_target((), url, False, headers) or Target()))


def _hosts_url(home: Home, name: str) -> str | None:
    """Return the URL that `name` last ran with. If parts of it were not stored, look in the protected hosts' files."""
    stored: str | None = home.servers.get(name).source.get("url")
    if stored and not masking.DIGEST.search(stored):
        return stored
    return protected_targets(home).get(name, Target()).url
