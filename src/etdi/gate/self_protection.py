"""The check that keeps a tool from switching etdi off: by its home, or by a host's file that etdi has wrapped.

It looks at every string among a call's arguments that is a path as a whole, and at the words of a shell command.
A sentence that mentions a path is neither. A path is compared by what it leads to, so its spelling does not matter.
"""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from etdi.core.operations import ApprovalReason, Caller, Operation
from etdi.core.verdict import Code, Denial, Denied
from etdi.features.policy import paths
from etdi.store.home import Home

_RULE_FILES = ("etdi.toml", "etdi.db", "chains.json", "policies")  # any of them may be a link that leaves the home
_LONGEST_PATH = 4096
_PATH_KEY = re.compile(r"path|file|dir|folder|source|src|dest|dst|target|location|cwd|root|output|ur[il]|^to$", re.I)
_COMMAND_KEY = re.compile(r"command|cmd|script|^arg[sv]$", re.I)
_MOVING_TOOL = re.compile(r"move|rename|delete|(?<![a-z])(mv|rm)(?![a-z])", re.I)
_FILE_URL = re.compile(r"\Afile:(//[^/]*)?(/(?=[a-z]:))?", re.I)
_SERVERS_FOLDER = re.compile(r"\A/+proc/(self|thread-self)/cwd/+")

_IN_HOME = Denial(
    Code.SELF_PROTECTION, "It names a path among etdi's own files, which no tool may use. Ask the user what to do."
)
_UNCLEAR = Denial(Code.SELF_PROTECTION, "It names a path whose links cannot be followed. Ask the user what to do.")
_HOSTS_FILE = "It names a host's file that puts etdi in front of its servers. An edit there can switch etdi off."


class SelfProtection:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._hosts_files: tuple[int, list[Path]] = 0, []  # by the time at which their list last changed

    def check(self, call: Operation, caller: Caller, folders: Sequence[str]) -> ApprovalReason | None:
        """Raises `Denied`. `folders` are those from which the server may resolve a relative path."""
        named = list(dict.fromkeys(_paths_in(call.arguments)))
        if not named:
            return None
        home = self._home.path
        own = [_Guarded.at(home), *(_Guarded.at(home / name) for name in _RULE_FILES)]
        hosts = list(map(_Guarded.at, self._protected_files()))
        moves = bool(_MOVING_TOOL.search(call.tool))
        starts = [*dict.fromkeys([*folders, os.getcwd(), os.path.expanduser("~")])]  # noqa: PTH109, PTH111
        ask = None
        for name in named:
            try:
                places = name.places(starts)
            except ValueError:
                raise Denied(_UNCLEAR) from None
            if any(guarded.is_named(name, places, moves) for guarded in own):
                raise Denied(_IN_HOME)
            if any(guarded.is_named(name, places, moves) for guarded in hosts):
                if caller.user:  # a signed-in user would approve an edit to someone else's file
                    raise Denied(_IN_HOME)
                ask = ApprovalReason(_HOSTS_FILE)
        return ask

    def _protected_files(self) -> list[Path]:
        try:
            changed = (self._home.path / "protected").stat().st_mtime_ns
        except FileNotFoundError:
            return []
        if changed != self._hosts_files[0]:
            from etdi.features.hosts import protected_files

            self._hosts_files = changed, [Path(note.path) for note in protected_files.everything(self._home)]
        return self._hosts_files[1]


Identity = tuple[int, int]  # a file's device and inode, which all of its names share


def _identity(path: str) -> Identity | None:
    try:
        found = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino


class _Place(Struct, frozen=True):
    """A file that a path may lead to, with its links followed."""

    path: str
    identities: list[Identity | None]  # its own, then those of the folders that hold it

    @classmethod
    def at(cls, path: str) -> "_Place":
        lineage = [path]
        while (folder := os.path.dirname(lineage[-1])) != lineage[-1]:  # noqa: PTH120
            lineage.append(folder)
        return cls(paths.fold(path), list(map(_identity, lineage)))


class _Name(Struct, frozen=True):
    """One reading of an argument as a path."""

    text: str
    is_surely_path: bool  # the argument's name says so

    def places(self, starts: Sequence[str]) -> list[_Place]:
        found = []
        for start in [""] if os.path.isabs(self.text) else starts:  # noqa: PTH117
            for path in paths.followed(os.path.join(start, self.text)):  # noqa: PTH118
                if self.is_surely_path or not _runs_on_as_a_sentence(path):
                    found.append(_Place.at(path))
        return found


def _runs_on_as_a_sentence(path: str) -> bool:
    """Whether it is like "/home/me/.etdi/etdi.toml holds the settings": no such file, with spaces and no extension."""
    name = os.path.basename(path)  # noqa: PTH119
    return len(name.split()) > 1 and not re.search(r"\.\w+\Z", name) and not os.path.lexists(path)


class _Guarded(Struct, frozen=True):
    """A file or a folder that no tool should touch."""

    spelt: list[str]  # the steps of its path, as the user knows it
    place: _Place

    @classmethod
    def at(cls, path: Path) -> "_Guarded":
        return cls(paths.fold(str(path)).split("/"), _Place.at(os.path.realpath(path)))

    def is_named(self, name: _Name, places: list[_Place], moves: bool) -> bool:
        """`moves`: the tool could take this file away along with a folder that holds it."""
        return any(self._holds(place) or (moves and self._is_in(place)) for place in places) or self._ends_as(name)

    def _holds(self, other: _Place) -> bool:
        identity = self.place.identities[0]
        return f"{other.path}/".startswith(f"{self.place.path}/") or bool(identity and identity in other.identities)

    def _is_in(self, other: _Place) -> bool:
        return bool(other.identities[0] and other.identities[0] in self.place.identities)

    def _ends_as(self, name: _Name) -> bool:
        """Whether a relative path starts with the last two or more steps of this one.

        A server may start from a folder that etdi knows nothing of, such as a root that the host gave it.
        """
        if os.path.isabs(name.text) or (not name.is_surely_path and _runs_on_as_a_sentence(name.text)):  # noqa: PTH117
            return False
        steps = [step for step in paths.fold(os.path.normpath(name.text)).split("/") if step != ".."]
        return any(steps[:length] == self.spelt[-length:] for length in range(2, len(self.spelt)))


def _paths_in(value: Any, key: str = "") -> Iterator[_Name]:
    if isinstance(value, dict):
        for inner, child in value.items():
            yield from _readings(inner, False)  # some tools take a table of contents by path
            yield from _paths_in(child, inner)
    elif isinstance(value, list):
        for child in value:
            yield from _paths_in(child, key)
    elif isinstance(value, str):
        yield from _readings(value, bool(_PATH_KEY.search(key)))
        if _COMMAND_KEY.search(key):
            for word in _shell_words(value):
                yield from _readings(word.rpartition("=")[2], False)


def _shell_words(command: str) -> list[str]:
    lexer = shlex.shlex(command[: 16 * _LONGEST_PATH], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):  # a quote that is never closed
        words.extend(lexer)
    return words


def _readings(text: str, is_surely_path: bool) -> Iterator[_Name]:
    """The paths that a server may take `text` for. A lone word counts only where the argument is known to be a path."""
    if not (is_surely_path or "/" in text or "\\" in text or "%2" in text):
        return
    if len(text) > _LONGEST_PATH:  # a server that tidies a path first can use one that the system would refuse
        text = os.path.normpath(text)
        if len(text) > 3 * _LONGEST_PATH:  # even if every character is percent-encoded
            return
    spellings = [text]
    for respell in (_unwrapped, unquote, os.path.expandvars, lambda path: path.replace("\\", "/")):
        spellings += [other for path in spellings if (other := respell(path)) != path]
    for path in spellings:
        path = os.path.expanduser(_SERVERS_FOLDER.sub("", path.partition("\0")[0]))  # noqa: PTH111
        path = path.encode(errors="replace").decode()  # no file's name holds a lone surrogate
        if path.count("/") > paths.DEPTH:
            path = os.path.normpath(path)
        if path and path.count("/") <= paths.DEPTH and "\n" not in os.path.normpath(path):
            yield _Name(path, is_surely_path)


def _unwrapped(text: str) -> str:
    """Without the spaces, the quotes or the `file:` URL around it."""
    text = text.strip().strip("\"'")
    return re.split("[?#]", _FILE_URL.sub("", text))[0] if _FILE_URL.match(text) else text
