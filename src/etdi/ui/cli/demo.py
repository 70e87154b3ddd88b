"""`etdi demo`."""

import click

from etdi.ui.demo import play


@click.command()
def demo() -> None:
    """Watch etdi stop real attacks, in a temporary home."""
    play()
