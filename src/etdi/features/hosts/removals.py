"""Notices that a server has left a protected host's file. Under `scope = "all"`, that blocks the rest of its group.

This runs before calls and for `etdi status`, so it writes to the store alone.
"""

import os
import time
from contextlib import suppress
from weakref import WeakKeyDictionary

from etdi.core.definitions.state import Removal
from etdi.features.hosts import dsh_servers, known, protected_files
from etdi.features.hosts.protected_files import ProtectedFile
from etdi.features.hosts.syntax import Unreadable
from etdi.features.hosts.targets import switched_on
from etdi.store.home import Home

_SAVING_SECONDS = 5  # for how long an empty file is taken to be in the middle of being saved

# For each home: the files that were last compared, with what an edit changes of each.
_marks: WeakKeyDictionary[Home, dict[str, tuple[int, ...]]] = WeakKeyDictionary()


def notice(home: Home) -> bool:
    """Record the servers that have left a protected file, and return whether any file had changed.

    It costs one `stat` for each protected file, until one of them changes. Do not call it inside a transaction:
    after a rollback, the change would not be noticed again.
    """
    if home in _marks and all(_mark(path) == mark for path, mark in _marks[home].items()):
        return False
    folder = str(home.path / protected_files.FOLDER)
    marks = {folder: _mark(folder)}
    if marks[folder]:
        with home.database.transaction():
            files = protected_files.everything(home)
            marks |= {file.path: _mark(file.path) for file in files}
            for path in _compare(home, files):
                marks[path] = (0,)  # no file has this mark, so the next request looks again
    _marks[home] = marks
    return True


def _compare(home: Home, files: list[ProtectedFile]) -> list[str]:
    """Compare each file's servers with those last seen in it. Returns the files that are just being saved."""
    before = {file: protected_files.last_seen(home, file) for file in files}
    now, being_saved = dict(before), []
    for file in files:
        with suppress(Unreadable):  # the user is in the middle of an edit
            content, data = protected_files.read(file.place.path)
            if not content and _was_just_written(file.path):  # many programs empty a file before they write it
                being_saved.append(file.path)
            else:
                now[file] = switched_on(home, data)
    for name in sorted(set[str]().union(*before.values()).difference(*now.values())):
        remove_server(home, name)
    for file, servers in now.items():
        if servers != before[file]:
            protected_files.set_last_seen(home, file, servers)
        if file.place.host is known.DSH:
            for name in set(servers).difference(before[file]):
                dsh_servers.note_arrival(home, name)
    return being_saved


def remove_server(home: Home, name: str, *, drift: bool = True) -> None:
    """Drop a server from its group, if it has one. With `drift`, the rest are blocked until the user accepts that."""
    with home.database.transaction():
        state, settings = home.servers.get(name), home.generation().config.server(name)
        if settings.group and state.present:
            tools = tuple(sorted({tool for snapshot in state.current for tool in snapshot.tools}))
            was_trusted = state.baseline or state.invalid
            home.servers.forget(name, Removal(settings.group, tools) if drift and was_trusted else None)
            home.audit.append("removed", name)
        if settings.host:
            dsh_servers.note_removal(home, name)


def _was_just_written(path: str) -> bool:
    mark = _mark(path)
    return bool(mark) and abs(time.time() - mark[-1] / 1e9) < _SAVING_SECONDS


def _mark(path: str) -> tuple[int, ...]:
    """Return a file's inode, size and time of change, or nothing if it is missing."""
    try:
        stat = os.stat(path)  # noqa: PTH116 - runs before every call
    except OSError:
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
