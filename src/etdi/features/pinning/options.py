"""Reads a launcher's options, to find the word at which they end.

That takes knowing which options have a value, so `launchers.py` has a table for each launcher. An option that is in no
table is marked as unknown, since the word after it may be its value or the server's name.
"""

import re

from msgspec import Struct

Words = tuple[str, ...]


class OptionSyntax(Struct, frozen=True):
    """The options of one launcher."""

    flags: frozenset[str] = frozenset()
    valued: frozenset[str] = frozenset()
    final: frozenset[str] = frozenset()  # these have a value too, and no option follows it: Python's `-m`
    flag_pattern: str = ""  # matches whole words that are further flags
    valued_pattern: str = ""  # matches the names of further options with a value
    joins_letters: bool = True  # `-ie NAME` is `-i -e NAME`, and `-p3` is `-p 3`
    mostly_valued: bool = False  # the best guess for an unknown option is that it has a value

    def takes_value(self, name: str) -> bool:
        return name in self.valued or name in self.final or _matches(self.valued_pattern, name)


class LauncherOption(Struct, frozen=True):
    """One option as the command gives it. A flag has None for its value."""

    name: str
    value: str | None
    at: int  # the index of its last word, which ends with its value
    is_known: bool = True


def read(words: Words, place: int, syntax: OptionSyntax) -> tuple[tuple[LauncherOption, ...], int]:
    """Read the options that start at `words[place]`. Returns them, and the index of the first word after them."""
    found: list[LauncherOption] = []
    while place < len(words) and words[place].startswith("-"):
        if words[place] == "--":
            return tuple(found), place + 1
        found += _in_word(words, place, syntax)
        place = found[-1].at + 1
        if found[-1].name in syntax.final:
            break
    return tuple(found), place


def _in_word(words: Words, at: int, syntax: OptionSyntax) -> list[LauncherOption]:
    """Read the options in one word. The last of them may take the next word too."""
    word = words[at]
    name, equals, value = word.partition("=")
    if syntax.takes_value(name):
        return [LauncherOption(name, value, at) if equals else _with_next_word(words, at, name)]
    if name in syntax.flags or _matches(syntax.flag_pattern, word):
        return [LauncherOption(name, value if equals else None, at)]
    if syntax.joins_letters and not word.startswith("--") and (letters := _joined_letters(words, at, syntax)):
        return letters
    if syntax.mostly_valued and not equals and (word.startswith("--") or len(word) == 2) and at + 1 < len(words):
        return [LauncherOption(name, words[at + 1], at + 1, is_known=False)]
    return [LauncherOption(name, value if equals else None, at, is_known=False)]


def _joined_letters(words: Words, at: int, syntax: OptionSyntax) -> list[LauncherOption]:
    """Read a word of several short options. Returns nothing if one of them is unknown."""
    found: list[LauncherOption] = []
    for end, letter in enumerate(words[at][1:], 2):
        name = f"-{letter}"
        if syntax.takes_value(name):
            joined = words[at][end:].removeprefix("=")
            return [*found, LauncherOption(name, joined, at) if joined else _with_next_word(words, at, name)]
        if name not in syntax.flags:
            return []
        found.append(LauncherOption(name, None, at))
    return found


def _with_next_word(words: Words, at: int, name: str) -> LauncherOption:
    value = words[at + 1] if at + 1 < len(words) else ""
    # Launchers disagree on whether a word that looks like an option can be a value.
    return LauncherOption(name, value, at + 1, is_known=not re.match(r"--?[A-Za-z]", value))


def _matches(pattern: str, text: str) -> bool:
    return bool(pattern and re.fullmatch(pattern, text, re.DOTALL))
