"""`etdi dsh`."""

import sys

import click

from etdi.store.home import Home


@click.group()
def dsh() -> None:
    """Serve the DSH Bundle, which `etdi protect` installs."""


@dsh.command()
@click.pass_obj
def bridge(home: Home) -> None:
    """Answer the Bundle on stdio. DSH starts this."""
    from etdi.entrances.dsh.bridge import Bridge

    for reply in Bridge(home).serve(sys.stdin.buffer):
        print(reply, flush=True)
