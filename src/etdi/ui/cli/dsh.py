"""`etdi dsh bridge` is the process that etdi's plugin in DSH talks to."""

import sys

import click

from etdi.store.home import Home
from etdi.ui.console import static_page


@click.group()
def dsh() -> None:
    """Serve the DSH Bundle, which `etdi protect` installs."""


@dsh.command()
@click.pass_obj
def bridge(home: Home) -> None:
    """Answer the Bundle on stdio. DSH starts this."""
    from etdi.entrances.dsh.bridge import Bridge

    for reply in Bridge(home, static_page.render).serve(sys.stdin.buffer):
        print(reply, flush=True)
