"""Follows a path through the file system, to see whether it leads to a guarded file."""

# pathlib drops the very spellings that matter here.
# ruff: noqa: PTH111, PTH116, PTH117, PTH118, PTH120

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from msgspec import Struct

from etdi.features.self_protection.rules import Candidate, Role, is_mention
from etdi.store import paths

_LONGEST_PATH = 4096
_FILE_URL = re.compile(r"\Afile:(//[^/]*)?(/(?=[a-z]:))?", re.IGNORECASE)
_SERVERS_FOLDER = re.compile(r"\A/+proc/(self|thread-self)/cwd/+")

Identity = tuple[int, int]  # a file's device and inode, which all of its names share


class RealPath(Struct, frozen=True):
    """A path whose links have been followed."""

    path: str
    identities: list[Identity]  # of the folders that hold it, from the root down, and its own if it is there
    missing_part: str  # the end of the path that names no file

    @classmethod
    def at(cls, path: str) -> "RealPath":
        identities, existing = [], ""
        for step in reversed(_lineage(path)):
            if (identity := _identity(step)) is None:  # nothing below it can be there either
                break
            identities.append(identity)
            existing = step
        return cls(paths.fold(path), identities, path.removeprefix(existing))

    def holds(self, other: "RealPath") -> bool:
        """Whether `other` is this file, or lies in this folder."""
        is_there = bool(self.identities) and not self.missing_part
        return f"{other.path}/".startswith(f"{self.path}/") or (is_there and self.identities[-1] in other.identities)


class GuardedPath(Struct, frozen=True):
    """A file or a folder that no tool should touch."""

    steps: list[str]  # the parts of its path, before links are followed
    real: RealPath

    @classmethod
    def at(cls, path: Path) -> "GuardedPath":
        return cls(paths.fold(str(path)).split("/"), RealPath.at(os.path.realpath(path)))

    def is_reached(self, candidate: Candidate, targets: list[RealPath]) -> bool:
        """Whether a target is this path or lies in it, or is a folder around it that the call moves or deletes."""
        return any(self.real.holds(target) or (candidate.is_moved and target.holds(self.real)) for target in targets)

    def ends_as(self, candidate: Candidate) -> bool:
        """Whether a relative path starts with the last two or more steps of this one.

        A server may resolve it from a folder that etdi knows nothing of, such as one in its own settings.
        """
        if candidate.role not in (Role.PATH, Role.DESTINATION) or os.path.isabs(candidate.text):
            return False
        tidy = os.path.normpath(candidate.text.replace("\\", "/"))
        steps = [step for step in paths.fold(tidy).split("/") if step != ".."]
        return any(steps[:length] == self.steps[-length:] for length in range(2, len(self.steps)))


def targets(candidate: Candidate, folders: Sequence[str]) -> list[RealPath]:
    """List every file that a server may take the candidate for, from any of `folders`. Raises `ValueError`."""
    found = []
    for spelling in _spellings(candidate):
        starts = [""] if os.path.isabs(spelling) else () if candidate.role is Role.TEXT else folders
        for path in (path for start in starts for path in paths.followed(os.path.join(start, spelling))):
            if not is_mention(candidate, (real := RealPath.at(path)).missing_part):
                found.append(real)
    return found


def folder_of_root(uri: str) -> str:
    """Return the folder that one of a host's roots names."""
    return unquote(_unwrapped(uri))


def _spellings(candidate: Candidate) -> Iterator[str]:
    """List the paths that a string can become when a server unquotes, decodes or expands it."""
    text = candidate.text
    if len(text) > _LONGEST_PATH:  # a server that tidies a path first can use one that the system would refuse
        text = os.path.normpath(text)
        if len(text) > 3 * _LONGEST_PATH:  # too long even if every character is percent-encoded
            return
    spellings = [text]
    if candidate.role is not Role.TEXT or not text[-1].isspace():  # a line of text is no path
        for respell in (_unwrapped, unquote, os.path.expandvars, lambda path: path.replace("\\", "/")):
            spellings += [other for path in spellings if (other := respell(path)) != path]
    for path in spellings:
        path = path.partition("\0")[0].encode(errors="replace").decode()
        path = os.path.expanduser(_SERVERS_FOLDER.sub("", path))
        tidy = os.path.normpath(path)
        if path and tidy.count("/") <= paths.DEPTH and "\n" not in tidy:
            yield path if path.count("/") <= paths.DEPTH else tidy


def _unwrapped(text: str) -> str:
    """Take the spaces, the quotes or the `file:` URL from around a path."""
    text = text.strip().strip("\"'")
    return re.split("[?#]", _FILE_URL.sub("", text))[0] if _FILE_URL.match(text) else text


def _lineage(path: str) -> list[str]:
    """Return a path and each folder above it."""
    steps = [path]
    while (folder := os.path.dirname(steps[-1])) != steps[-1]:
        steps.append(folder)
    return steps


def _identity(path: str) -> Identity | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino
