"""Picks out the arguments of a call that may be paths. No I/O.

A string counts if it is a path as a whole, or a word of a shell command. A sentence that mentions a path is neither.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from msgspec import Struct

from etdi.core.operations import ApprovalReason
from etdi.core.verdict import Code, Denial

IN_HOME = Denial(Code.SELF_PROTECTION, "It names a path among etdi's own files, which no tool may use.")
UNCLEAR = Denial(Code.SELF_PROTECTION, "It names a path whose links cannot be followed.")
HOSTS_FILE = ApprovalReason(
    "It names a host's file that puts etdi in front of its servers. An edit there can switch etdi off."
)

_COMMAND_CHARACTERS = 65_536
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PATH_WORD = re.compile(
    r"(file)?(path|name)s?|files?|dirs?|director(y|ies)|folders?|source|src|location|cwd|root|ur[il]s?"
)
_DESTINATION_WORD = re.compile(r"destination|dest|dst|target|output|to")
_TEXT_WORD = re.compile(
    r"contents?|text|body|message|description|comment|title|string|prompt|query|patterns?|excludes?"
)
_COMMAND_WORD = re.compile(r"commands?|cmd|script|args|argv")
_MOVING_WORDS = frozenset({"move", "mv", "rename", "delete", "remove", "rm", "rmdir"})


class Role(Enum):
    """What an argument's name says of its value."""

    PATH = auto()
    DESTINATION = auto()  # a path to which something is written
    TEXT = auto()
    COMMAND = auto()
    UNKNOWN = auto()


class Candidate(Struct, frozen=True):
    """A string that may be a path."""

    text: str
    role: Role
    is_moved: bool = False  # the call moves or deletes it, with all that it holds


def candidates(tool: str, arguments: Any) -> list[Candidate]:
    """List the strings that may be paths, at any depth of a call's arguments."""
    return list(dict.fromkeys(_in_value(arguments, Role.UNKNOWN, _moves_files(tool))))


def _in_value(value: Any, role: Role, moves: bool) -> Iterator[Candidate]:
    if isinstance(value, dict):
        for key, child in value.items():
            if _has_separator(key):  # some tools take a table of contents by path
                yield Candidate(key, Role.UNKNOWN)
            yield from _in_value(child, _role(key), moves)
    elif isinstance(value, list):
        for child in value:
            yield from _in_value(child, role, moves)
    elif isinstance(value, str) and role is Role.COMMAND:
        yield from _in_value(value, Role.UNKNOWN, False)
        yield from _in_command(value[:_COMMAND_CHARACTERS])
    elif isinstance(value, str) and (role in (Role.PATH, Role.DESTINATION) or _has_separator(value)):
        yield Candidate(value, role, moves and role is Role.PATH)


def _in_command(command: str) -> Iterator[Candidate]:
    """Find the words of a shell command that may be paths. A `#` hides nothing, as it can stand inside a word."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    moves, previous = False, ""
    with suppress(ValueError):  # a quote that is never closed
        for word in lexer:
            if re.fullmatch(r"-[a-z]*c", previous) and len(word) < len(command):  # as in `sh -c "…"`
                yield from _in_command(word)
            moves = word in _MOVING_WORDS or (moves and word not in (";", "&&", "||", "|"))
            if _has_separator(word):
                yield Candidate(word.rpartition("=")[2], Role.UNKNOWN, moves and not word.endswith("/"))
            previous = word


def _has_separator(text: str) -> bool:
    return "/" in text or "\\" in text or "%2" in text


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[:100])]


@lru_cache(maxsize=1024)
def _role(key: str) -> Role:
    """Tell a role from an argument name. Its last word decides: `content_path` is a path, `file_content` text."""
    roles = {_DESTINATION_WORD: Role.DESTINATION, _TEXT_WORD: Role.TEXT, _COMMAND_WORD: Role.COMMAND}
    words = _words(key)
    if words != ["name"] and words and _PATH_WORD.fullmatch(words[-1]):
        return Role.DESTINATION if _DESTINATION_WORD.fullmatch(words[0]) else Role.PATH
    found = (role for word in reversed(words) for pattern, role in roles.items() if pattern.fullmatch(word))
    return next(found, Role.UNKNOWN)


@lru_cache(maxsize=1024)
def _moves_files(tool: str) -> bool:
    """Whether a tool's name is like `move_file` or `rm`, and not like `delete_branch`."""
    words = _words(tool)
    is_about_files = len(words) == 1 or any(word != "name" and _PATH_WORD.fullmatch(word) for word in words)
    return is_about_files and not _MOVING_WORDS.isdisjoint(words)


def is_mention(candidate: Candidate, missing_part: str) -> bool:
    """Whether a string that starts like a path runs on as a sentence. `missing_part` is the end that names no file."""
    if candidate.role in (Role.PATH, Role.DESTINATION) or missing_part.lower().endswith(".cedar"):
        return False
    return any(map(str.isspace, missing_part)) or (candidate.role is Role.TEXT and not missing_part.isascii())
