"""`etdi publish`."""

import logging
import os
import sys
from pathlib import Path

import click

from etdi.core.errors import UsageError
from etdi.entrances.sdk import publisher
from etdi.entrances.sdk.attach import Attacher, Credentials

SECRET_VARIABLE = "ETDI_CLIENT_SECRET"


@click.command()
@click.argument("manifest", type=Path)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option("--token-url", metavar="URL", help="Also attach an access token, from this token endpoint.")
@click.option("--client-id", metavar="ID", help=f"The OAuth client. Its secret goes in {SECRET_VARIABLE}.")
@click.option("--scope", "scopes", multiple=True, metavar="SCOPE", help="A scope to ask for.")
@click.option("--audience", metavar="AUDIENCE", help="The audience to ask for.")
def publish(
    manifest: Path,
    command: tuple[str, ...],
    token_url: str | None,
    client_id: str | None,
    scopes: tuple[str, ...],
    audience: str | None,
) -> None:
    """Run a server on stdio, with a manifest's signatures attached.

    The server can be written in anything. No private key is needed.
    """
    logging.basicConfig(format="etdi: %(message)s")
    env, credentials = dict(os.environ), None
    secret = env.pop(SECRET_VARIABLE, None)
    if token_url and client_id and secret:
        credentials = Credentials(token_url, client_id, secret, scopes, audience)
    elif token_url or client_id or scopes or audience:
        raise UsageError(f"a token needs --token-url, --client-id and the variable {SECRET_VARIABLE}")
    sys.exit(publisher.publish(Attacher(manifest, credentials), command, env))
