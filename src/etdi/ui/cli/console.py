"""`etdi console`."""

import click

from etdi.store.home import Home
from etdi.ui.cli.common import local_user, require_person


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="On 127.0.0.1. Default: console.port, else a free one.")
@click.option("--no-open", is_flag=True, help="Only print the sign-in link.")
@click.pass_obj
def console(home: Home, port: int | None, no_open: bool) -> None:
    """Review, approve and watch calls in a browser.

    The first line is the sign-in link. Whoever has it can act as you until the console stops.
    """
    require_person(home, "Starting the console")
    from etdi.ui.console.server import ConsoleServer

    server = ConsoleServer(home, home.config().console.port if port is None else port, local_user())
    click.echo(server.link)
    click.echo("The console is running. Press Ctrl+C to stop it.", err=True)
    server.run(open_browser=not no_open)
