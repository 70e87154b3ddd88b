"""Which files etdi has protected. Each has a note and a backup in the home's folder `protected`."""

import glob
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from etdi.core.errors import ConfigError
from etdi.features.hosts import editing, known
from etdi.features.hosts.syntax import Unreadable
from etdi.store.home import Home

FOLDER = "protected"
_DRAFT = ".etdi-draft-"


class Protected(Struct, frozen=True):
    path: str
    host: str
    project: str | None
    written: str  # the hash of what etdi wrote
    existed: bool
    servers: tuple[str, ...]  # those that were last seen in it
    version: Literal[1] = 1

    @property
    def place(self) -> known.Place:
        host = known.HOSTS.get(self.host, known.OTHER)
        return known.Place(host, Path(self.path), Path(self.project) if self.project else None)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _note(home: Home, path: Path) -> Path:
    return home.path / FOLDER / f"{digest(os.fsencode(os.path.realpath(path)))[:16]}.json"


def backup(home: Home, path: Path) -> Path:
    return _note(home, path).with_suffix(".backup")


def _read(note: Path) -> Protected:
    try:
        return msgspec.json.decode(note.read_bytes(), type=Protected)
    except msgspec.DecodeError:
        raise ConfigError(f"{note} is damaged, or from a newer etdi; delete it and protect again") from None


def get(home: Home, path: Path) -> Protected | None:
    return _read(note) if (note := _note(home, path)).exists() else None


def everything(home: Home) -> list[Protected]:
    return sorted(map(_read, (home.path / FOLDER).glob("*.json")), key=lambda note: note.path)


def places(home: Home) -> list[known.Place]:
    """The files that were protected, and the hosts' files that exist. A linked file comes once."""
    found: dict[str, known.Place] = {}
    for place in [*known.places(), *(note.place for note in everything(home))]:
        if os.path.isfile(place.path):  # noqa: PTH113 - never raises
            found.setdefault(os.path.realpath(place.path), place)
    return list(found.values())


def read(path: Path) -> tuple[bytes, Any]:
    """A host's file and its data. One that is missing is empty. Raises `Unreadable`."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        content = b""
    except OSError as error:
        raise Unreadable(error.strerror) from None
    return content, editing.load(content, path.suffix)


def save(home: Home, note: Protected, original: bytes | None = None) -> None:
    path = Path(note.path)
    for folder in (home.path, home.path / FOLDER):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if original is not None:
        write(backup(home, path), original)
    write(_note(home, path), msgspec.json.encode(note))


def drop(home: Home, path: Path) -> None:
    _sweep(path)
    for file in (backup(home, path), _note(home, path)):
        _sweep(file)
        file.unlink(missing_ok=True)


def _sweep(path: Path) -> None:
    """A run that was killed can leave a draft, which holds the file's secrets."""
    path = Path(os.path.realpath(path))
    for draft in path.parent.glob(f".{glob.escape(path.name)}{_DRAFT}*"):
        draft.unlink(missing_ok=True)


def write(path: Path, content: bytes) -> None:
    """All or nothing, through a link, and with the file's mode, owner and ACL. A new file is private."""
    path = Path(os.path.realpath(path))
    _sweep(path)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}{_DRAFT}")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        with suppress(FileNotFoundError):
            before = path.stat()
            if (before.st_uid, before.st_gid) != (draft.stat().st_uid, draft.stat().st_gid):
                os.chown(draft, before.st_uid, before.st_gid)
            shutil.copystat(path, draft)
            draft.touch()  # hosts watch the time
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
