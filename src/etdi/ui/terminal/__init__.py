"""What etdi shows in a terminal. Foreign text goes through `foreign`, and never through rich's markup."""

from rich.console import Console
from rich.text import Text

from etdi.core.visible import MARK, visible


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def foreign(text: str, style: str = "", *, lines: bool = False) -> Text:
    shown = Text(visible(text, lines=lines), style)
    shown.highlight_regex(MARK, "reverse yellow")
    return shown


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
