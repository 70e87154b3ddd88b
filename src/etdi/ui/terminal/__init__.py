"""What etdi shows in a terminal. `definitions.py` lays out reviews and differences.

Text that etdi did not write, such as a server's, goes through `foreign` and never through rich's markup.
"""

from rich.console import Console
from rich.text import Text

from etdi.core.visible import MARK, visible


def console(*, stderr: bool = False) -> Console:
    """Return a console that prints text as it is, with no markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def foreign(text: str, style: str = "", *, lines: bool = False) -> Text:
    """Make text that etdi did not write safe to print: control and invisible characters become highlighted codes."""
    shown = Text(visible(text, lines=lines), style)
    shown.highlight_regex(MARK, "reverse yellow")
    return shown


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 tool" or "2 tools"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
