"""`etdi sandbox`."""

import sys
from collections.abc import Sequence

import click
from msgspec.structs import replace

from etdi.core.config import check_name
from etdi.core.definitions import permissions
from etdi.core.errors import UsageError
from etdi.core.visible import visible
from etdi.features.sandbox import engines, paths, proposal
from etdi.features.sandbox.grants import Grants
from etdi.features.sandbox.plan import has_channel
from etdi.store.home import Home
from etdi.ui.cli.common import local_user, require_person


@click.command()
@click.argument("name")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--allow", multiple=True, metavar="PERMISSION", help="Grant this too. May be repeated.")
@click.option("--drop", multiple=True, metavar="PERMISSION", help="Leave this out. May be repeated.")
@click.option("--off", is_flag=True, help="Switch the sandbox off.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.pass_obj
def sandbox(
    home: Home, name: str, command: tuple[str, ...], allow: tuple[str, ...], drop: tuple[str, ...], off: bool, yes: bool
) -> None:
    """Confine a local server, or change what it may reach.

    Proposes permissions from the server's command line, and records them in etdi.toml. A PERMISSION is
    fs:read:PATH, fs:write:PATH, net:HOST[:PORT] or env:NAME.
    """
    require_person(home, "Changing a sandbox", [check_name(name)])
    if off:
        kept = home.config().server(name).permissions
        proposal.record_choice(home, name, sandbox=False, granted=kept, by=local_user())
        click.echo(f"From its next start, {name} runs with all your rights.")
    elif not offer(home, name, command, allow, drop, ask=not yes):
        sys.exit(1)


def offer(
    home: Home,
    name: str,
    command: tuple[str, ...] = (),
    allow: Sequence[str] = (),
    drop: Sequence[str] = (),
    *,
    ask: bool = True,
) -> bool:
    """Show what the server could reach in a sandbox, and switch that on if the user agrees."""
    settings, state = home.config().server(name), home.servers.get(name)
    if settings.url or "url" in state.source:
        raise UsageError(f"{name} is a remote server, which no sandbox here can confine")
    if not engines.is_supported():
        raise UsageError("the sandbox works only on Linux")
    for wanted in allow:
        try:
            if isinstance(permissions.parse(wanted), permissions.Scope):
                raise ValueError("write fs:read:PATH, fs:write:PATH, net:HOST[:PORT] or env:NAME")
        except ValueError as error:
            raise UsageError(f"--allow {wanted}: {error}") from None
    known = proposal.known_target(home, name)
    proposed = [] if settings.sandbox else proposal.from_target(replace(known, command=command or known.command))
    offered = dict.fromkeys([*settings.permissions, *proposed, *allow])
    if unknown := [wanted for wanted in drop if wanted not in offered]:
        raise UsageError(f"--drop {unknown[0]}: that is neither granted in etdi.toml nor proposed")
    implied = {wanted.replace("fs:write:", "fs:read:", 1) for wanted in offered if wanted.startswith("fs:write:")}
    own = [wanted for wanted in offered if wanted not in {*drop, *implied}]
    signed = proposal.signed(home, state)
    paths.granted_paths(home, Grants.of(own))

    click.echo(f"In its sandbox, {name} may:\n  run its own code, and use a private temporary folder")
    for granted, whence in ((own, ""), (signed, " (by its signature, once you accept that)")):
        for words in (grant.render() for grant in Grants.of(granted).in_words()):
            click.echo(f"  {visible(words)}{whence}")
    for what, fix in engines.lacking(Grants.of([*own, *signed]), channel=has_channel(home)):
        click.secho(f"It will not start without {what}: {fix}", fg="yellow")
    if ask and not click.confirm("Record this in etdi.toml?", default=False):
        click.echo("Nothing was changed. --allow and --drop adjust the list.")
        return False
    proposal.record_choice(home, name, sandbox=True, granted=own, by=local_user())
    click.echo(f"{name} is confined from its next start.")
    return True
