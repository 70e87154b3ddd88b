"""`etdi label`."""

import click

from etdi.core.errors import UsageError
from etdi.review import labels
from etdi.review.overview import Overview
from etdi.store.home import Home
from etdi.ui import terminal
from etdi.ui.cli.common import local_user, require_person
from etdi.ui.terminal import foreign


@click.command()
@click.argument("tool", metavar="SERVER/TOOL")
@click.argument("wanted", metavar="[LABEL...]", nargs=-1)
@click.option("--none", "is_none", is_flag=True, help="Give it no label.")
@click.option("--inferred", is_flag=True, help="Remove your own labels, so that the inferred ones count again.")
@click.pass_obj
def label(home: Home, tool: str, wanted: tuple[str, ...], is_none: bool, inferred: bool) -> None:
    """Show a tool's labels and why it has them, or replace them.

    A LABEL is private, untrusted, egress or destructive.
    """
    server, slash, tool = tool.partition("/")
    if not slash:
        raise UsageError("name a tool as SERVER/TOOL")
    if bool(wanted) + is_none + inferred > 1:
        raise UsageError("give either labels, or --none, or --inferred")
    (state,) = Overview.read(home).select(server)
    labels.require_tool(state, tool)
    if wanted or is_none or inferred:
        require_person(home, "Changing labels", [server])
        labels.change(home, server, tool, None if inferred else wanted, by=local_user())
    show(home, server, tool)


def show(home: Home, server: str, tool: str) -> None:
    """Print a tool's labels, each with its reason."""
    state = home.servers.get(server)
    found = labels.of_server(home, state).get(tool) or labels.of_server(home, state.offered or state)[tool]
    terminal.console().print(foreign(f"{server}/{tool}: {', '.join(labels.names(found)) or 'no label'}"))
    for name, reason in sorted(found.reasons.items()):
        click.echo(f"  {name.value}: {reason.render()}")
    if not found.is_known:
        click.echo("  etdi cannot tell what it does with data.")
