"""`etdi trust`."""

import re
from pathlib import Path

import click

from etdi.core.errors import UsageError
from etdi.core.jsontext import Object
from etdi.core.visible import visible
from etdi.features.signing import pins
from etdi.net import keys
from etdi.store.home import Home
from etdi.ui.cli.common import json_option, local_user, print_json, require_person


def provider_name(_context: click.Context, _parameter: click.Parameter, name: str) -> str:
    if not (name.isprintable() and 0 < len(name) <= 256 and name == name.strip()):
        raise click.BadParameter("use 1 to 256 printable characters, such as the provider's domain")
    return name


def read_keys(file: Path) -> list[keys.PublicKey]:
    try:
        return keys.read_public(file.read_bytes(), lambda fault: click.echo(f"Skipping a key: {fault}.", err=True))
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None


@click.group()
def trust() -> None:
    """Say whose signatures count.

    A provider's key set (JWKS) or root certificates go in etdi.toml, under [trust.providers.NAME].
    """


@trust.command()
@click.argument("provider", callback=provider_name)
@click.option("--key", "file", required=True, type=Path, metavar="FILE", help="Public keys, as PEM, JWK or JWKS.")
@click.pass_obj
def add(home: Home, provider: str, file: Path) -> None:
    """Pin a provider's public keys. Adding again adds a key."""
    require_person(home, "Changing trust")
    offered = read_keys(file)
    added = pins.add(home, provider, offered, local_user())
    for key in offered:
        click.echo(f"{'Trusting' if key in added else 'Still revoked:'} {key.algorithm} key {key.kid} for {provider}.")


@trust.command()
@click.argument("provider", callback=provider_name)
@click.option("--kid", metavar="K", help="Only this key.")
@click.pass_obj
def revoke(home: Home, provider: str, kid: str | None) -> None:
    """Revoke a provider's keys. Running gateways obey by their next call."""
    require_person(home, "Changing trust")
    if kid is not None and not re.fullmatch(r"[\w-]{43}", kid, re.ASCII):
        raise UsageError("a kid is a thumbprint of 43 characters, as `etdi trust list` and `etdi verify` show it")
    pins.revoke(home, provider, kid, local_user())
    click.echo(f"Revoked {f'key {kid}' if kid else 'every key'} of {provider}.")


@trust.command()
@click.argument("provider", callback=provider_name)
@click.option("--kid", required=True, metavar="K", help="The key, or * for the provider's key set and certificates.")
@click.pass_obj
def restore(home: Home, provider: str, kid: str) -> None:
    """Undo a revocation."""
    require_person(home, "Changing trust")
    pins.restore(home, provider, kid, local_user())
    click.echo(f"Restored key {kid} of {provider}.")


@trust.command("list")
@json_option
@click.pass_obj
def list_(home: Home, as_json: bool) -> None:
    """Show the trusted providers and their keys."""
    pinned, configured = pins.read(home.database), home.config().trust.providers
    providers: list[Object] = [
        {
            "name": name,
            "jwks_url": configured[name].jwks_url if name in configured else None,
            "roots": configured[name].roots if name in configured else None,
            "keys": [
                {"kid": kid, "algorithm": pin.jwk and pin.key.algorithm, "added": pin.added, "revoked": pin.revoked}
                for kid, pin in pinned.get(name, {}).items()
            ],
        }
        for name in sorted({*pinned, *configured})
    ]
    if as_json:
        print_json({"providers": providers})
        return
    if not providers:
        click.echo("No provider is trusted. To add one: etdi trust add PROVIDER --key FILE")
    for provider in providers:
        click.secho(visible(provider["name"]), bold=True)
        for source in ("jwks_url", "roots"):
            if provider[source]:
                click.echo(f"  {source}: {visible(provider[source])}")
        for key in provider["keys"]:
            state = f"revoked {key['revoked'][:10]}" if key["revoked"] else f"added {key['added'][:10]}"
            click.echo(f"  {key['kid']:43}  {key['algorithm'] or '':7}  {state}")
