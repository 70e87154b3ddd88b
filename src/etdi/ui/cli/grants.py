"""`etdi grants`."""

import click

from etdi.core.errors import UsageError
from etdi.review.grants import in_force
from etdi.store.grants import Grants
from etdi.store.home import Home
from etdi.ui import terminal
from etdi.ui.cli.common import json_option, local_user, print_json
from etdi.ui.terminal import count, foreign


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def grants(context: click.Context, as_json: bool) -> None:
    """List the destinations and credentials that you have allowed for a session or for always."""
    if context.invoked_subcommand:
        return
    found = in_force(context.obj)
    if as_json:
        print_json({"grants": found})
        return
    for grant in found:
        duration, user = "this session" if grant.session else "always", f" for {grant.user}" if grant.user else ""
        what = f"may take {grant.destination}" if grant.rule == "secrets" else f"may send to {grant.destination}"
        terminal.console().print(foreign(f"{grant.id}  {duration:12}  {grant.server} {what}{user}"), soft_wrap=True)
    click.echo("\nTake one back with: etdi grants revoke ID" if found else "Nothing is granted.")


@grants.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Take back every grant.")
@click.pass_obj
def revoke(home: Home, ids: tuple[str, ...], everything: bool) -> None:
    """Take grants back, so that etdi asks again."""
    known = [grant.id for grant in in_force(home)]
    if not (ids or everything) or not set(ids) <= set(known):
        raise UsageError("name grants by the ids that `etdi grants` lists, or give --all")
    revoked = [grant for grant in (known if everything else ids) if Grants(home).revoke(grant, local_user())]
    click.echo(f"Took back {count(len(revoked), 'grant')}.")
