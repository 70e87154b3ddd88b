"""`etdi serve`."""

import click

from etdi.store.home import Home


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs [serve.auth].")
@click.option("--port", default=8750, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.pass_obj
def serve(home: Home, host: str, port: int) -> None:
    """Guard every configured server over HTTP.

    Each server in etdi.toml that has a command or a url is served at /servers/NAME/mcp.
    """
    from etdi.entrances.serve.server import run

    run(home, host, port, click.echo)
