"""Under `scope = "all"`, a server that leaves a protected host's file is drift for the rest of its group."""

import os
from contextlib import suppress
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from etdi.core.definitions.state import Removal
from etdi.features.hosts import known, protected_files, settings
from etdi.features.hosts.syntax import Unreadable
from etdi.features.hosts.targets import switched_on
from etdi.store.home import Home

_marks: WeakKeyDictionary[Home, dict[str, tuple[int, ...]]] = WeakKeyDictionary()


def notice(home: Home) -> bool:
    """Record the servers that have left a protected file, and return whether any file had changed.

    It costs one `stat` for each protected file, until one of them changes. Not for use inside a transaction.
    """
    if home in _marks and all(_mark(path) == mark for path, mark in _marks[home].items()):
        return False
    folder = str(home.path / protected_files.FOLDER)
    marks = {folder: _mark(folder)}
    if marks[folder]:
        with home.database.transaction():
            notes = protected_files.everything(home)
            marks |= {note.path: _mark(note.path) for note in notes}
            _compare(home, notes)
    _marks[home] = marks
    return True


def _compare(home: Home, notes: list[protected_files.Protected]) -> None:
    now = {note: note.servers for note in notes}
    for note in notes:
        with suppress(Unreadable):  # a file that is being edited says nothing yet
            now[note] = switched_on(home, protected_files.read(note.place.path)[1])
    before = {name for note in notes for name in note.servers}
    for name in sorted(before.difference(*now.values())):
        depart(home, name)
    for note, servers in now.items():
        if servers != note.servers:
            if note.place.host is known.DSH:  # a row that is switched on again gets DSH's rules back
                settings.update(home, join_dsh=set(servers).difference(note.servers))
            protected_files.save(home, replace(note, servers=servers))


def depart(home: Home, name: str, *, drift: bool = True) -> None:
    """Drop a server from its group, if it has one. As drift, that blocks the rest until the user accepts it."""
    with home.database.transaction():
        record, server = home.servers.get(name), home.config().server(name)
        if server.group and record.present:
            tools = tuple(sorted({tool for snapshot in record.current for tool in snapshot.tools}))
            was_trusted = record.baseline or record.invalid
            home.servers.forget(name, Removal(server.group, tools) if drift and was_trusted else None)
            home.audit.append("removed", name)
        if server.host:
            settings.update(home, leave_dsh=[name])


def _mark(path: str) -> tuple[int, ...]:
    try:
        stat = os.stat(path)  # noqa: PTH116 - runs before every call
    except OSError:
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
