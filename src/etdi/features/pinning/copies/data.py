"""Carries a server's data between the places where its package is installed.

Some servers keep their data beside their code, so each new copy would start empty. The package's `data` folder holds
the latest state of each such file. A *place* is a private copy or a launcher's folder. The ledger remembers how a file
looked, in a place and in `data`, when the two were last alike. That tells which side has changed since:

- Only the place has changed: `collect` takes its file.
- Only `data` has changed: `deliver` brings that to the place.
- Both have: `data` wins, the other file is put into `kept`, and the user is told.
"""

import filecmp
import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Container
from pathlib import Path

from msgspec import Struct, convert, to_builtins

from etdi.features.pinning.copies import manifest, rules
from etdi.features.pinning.copies.manifest import Tree
from etdi.store import files

log = logging.getLogger("etdi")

_UNMERGED = "unmerged"  # in place of a mark of `data`: the place's file has lost a conflict


class Ledger(Struct):
    """What is remembered of one package. If it is lost, files that differ count as conflicts, so no data is."""

    caches: list[str] = []  # where launchers keep their folders
    uses: dict[str, dict[str, str]] = {}  # by server and by the digest of a lock, the copy that was last started
    trials: set[str] = set()  # the copies that have run only for a review of unaccepted code
    alike: dict[str, dict[str, tuple[str, str]]] = {}  # by place and path, the marks of its file and of that in `data`

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        try:
            return convert(json.loads(path.read_bytes()), cls)
        except (FileNotFoundError, ValueError):
            return cls()

    def write_if_changed(self, path: Path) -> None:
        if self != self.read(path):
            files.write(path, json.dumps(to_builtins(self)).encode())


class DataPlace(Struct, frozen=True):
    """A place where the package is installed, with the data files that are in it now."""

    name: str  # in the ledger
    root: Path
    files: Tree
    is_intact: bool = False  # a file that is gone was deleted by the server, and not lost with the place

    @property
    def last_written(self) -> int:
        return max((status.st_mtime_ns for status in self.files.values()), default=0)

    def path_of(self, portable: str) -> str:
        """Return where a data file belongs in this place."""
        pythons = sorted(self.root.glob("lib/py*")) if portable.startswith("lib/python/") else []
        return portable.replace("python", pythons[0].name, 1) if pythons else portable


class PackageData:
    """The data of one package. Use it only while holding the package's lock."""

    def __init__(self, folder: Path, ledger: Ledger) -> None:
        self._data, self._kept, self._ledger = folder / "data", folder / "kept", ledger

    def collect(self, *places: DataPlace) -> None:
        """Take what was written or deleted in these places. Of two that conflict, the one written last wins."""
        for place in sorted(places, key=lambda place: place.last_written, reverse=True):
            alike = self._ledger.alike.setdefault(place.name, {})
            present = {rules.portable(path): path for path in place.files}
            for portable, path in present.items():
                self._collect_file(place, path, portable, alike)
            for portable in alike.keys() - present.keys() if place.is_intact else ():
                if alike[portable][0] and alike.pop(portable)[1] == _mark_at(self._data / portable):
                    (self._data / portable).unlink()  # a database's journal, for one, must not come back

    def _collect_file(self, place: DataPlace, path: str, portable: str, alike: dict[str, tuple[str, str]]) -> None:
        mark, latest = _mark(place.files[path]), self._data / portable
        place_mark, data_mark = alike.get(portable, ("", ""))
        if mark == place_mark:
            return
        draft = self._draft_of(place.root, path)
        if draft is None:
            return
        if _mark_at(latest) in ("", data_mark):
            _move(draft, latest)
        elif not filecmp.cmp(draft, latest, shallow=False):
            kept = self.keep(draft, portable)
            log.warning(
                "two versions of the server's data differ. It uses %a, and the other is %a", str(latest), str(kept)
            )
            alike[portable] = mark, _UNMERGED
            return
        draft.unlink(missing_ok=True)
        alike[portable] = mark, _mark_at(latest)

    def _draft_of(self, root: Path, path: str) -> Path | None:
        """Copy a file of a place into the package's folder. Returns None if it has gone."""
        try:
            with (root / path).open("rb") as file:
                # A sandboxed server may be running, and could have put a link to any of the user's files there.
                if (
                    sys.platform == "linux"
                    and Path(f"/proc/self/fd/{file.fileno()}").readlink() != root.resolve() / path
                ):
                    return None
                draft = self._data.with_name("draft")
                with draft.open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                    os.fsync(copy.fileno())
                draft.chmod(os.fstat(file.fileno()).st_mode & 0o666 | 0o600)
                return draft
        except FileNotFoundError:
            return None

    def deliver(self, place: DataPlace, installed: Container[str] = (), *, is_launchers: bool = False) -> list[Path]:
        """Bring a place up to date, after `collect`. No server may be running in a private copy meanwhile.

        A file that is `installed` stays as it is. So does a launcher's file that has lost a conflict: the data is
        written beside it. Returns the files that were written in this way.
        """
        alike, beside = self._ledger.alike.setdefault(place.name, {}), []
        latest = manifest.scan(self._data)
        for portable in alike.keys() - latest.keys():
            if alike.pop(portable)[1] != _UNMERGED and place.path_of(portable) in place.files:
                (place.root / place.path_of(portable)).unlink()
        for portable, status in latest.items():
            path, source = place.path_of(portable), self._data / portable
            target, data_mark = place.root / path, alike.get(portable, ("", ""))[1]
            if data_mark == _mark(status) and os.path.lexists(target):
                continue
            if path in installed or not rules.is_data(path, installed):
                self._tell_if_hidden(source, target, portable)
                alike[portable] = "", _mark(status)
            elif is_launchers and os.path.lexists(target) and (data_mark == _UNMERGED or path not in place.files):
                if not filecmp.cmp(source, target, shallow=False):
                    beside.append(_copy(source, target.with_name(target.name + rules.BESIDE)))
            else:
                alike[portable] = _mark_at(_copy(source, target)), _mark(status)
        return beside

    def _tell_if_hidden(self, source: Path, target: Path, portable: str) -> None:
        """Keep a data file in whose place this release has a file of its own."""
        if not (target.is_file() and filecmp.cmp(source, target, shallow=False)):
            kept = self.keep(_copy(source, self._data.with_name("draft")), portable)
            log.warning(
                "the package has its own file in the place of one that the server wrote, which is %a", str(kept)
            )

    def keep(self, file: Path, path: str) -> Path:
        """Move a file into `kept`, and return its new path. Equal files end up as one."""
        return _move(file, self._kept / manifest.digest(file)[:8] / path)

    def forget(self, place: str) -> None:
        self._ledger.alike.pop(place, None)


def _mark(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _mark_at(path: Path) -> str:
    """The mark of a file, or "" if there is none."""
    try:
        return _mark(path.lstat())
    except FileNotFoundError:
        return ""


def _move(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return source.replace(target)


def _copy(source: Path, target: Path) -> Path:
    """Copy a file in one step, so that a full disk or a kill leaves the old one whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=target.parent, suffix=rules.BESIDE)
    os.close(descriptor)
    try:
        return Path(shutil.copy2(source, draft)).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
