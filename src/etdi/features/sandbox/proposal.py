"""The permissions that a server seems to need, and recording the user's choice."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from etdi.core.definitions import permissions
from etdi.core.definitions.normalise import SIGNATURE, meta
from etdi.core.definitions.state import ServerState
from etdi.features.pinning import commands
from etdi.features.sandbox.grants import allowing
from etdi.store.home import Home
from etdi.transports.target import Target

_PORTS = {"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379}


def known_target(home: Home, name: str) -> Target:
    """Return the server's command as etdi.toml or a protected host's file gives it, with only the host's `env`."""
    from etdi.features.hosts.targets import targets

    configured, protected = home.config().server(name).command, targets(home).get(name)
    return Target(configured or (protected.command if protected else ()), env=protected.env if protected else {})


def from_target(target: Target) -> list[str]:
    """Suggest permissions for the paths and addresses among the server's arguments, and for its variables.

    It never suggests writing, which is for the user to add.
    """
    launch = commands.parse(target.command, lambda _word: True) if target.command else None
    arguments = launch.words[launch.rest :] if launch else ()
    variables = [f"env:{name}" for name in target.env if name.isascii() and name.isidentifier()]
    return list(dict.fromkeys([*(wanted for word in arguments for wanted in _suggested(word)), *variables]))


def _suggested(word: str) -> Iterator[str]:
    word = word.partition("=")[2] if word.startswith("-") else word
    word = str(Path(word).absolute()) if word.partition("/")[0] in (".", "..") else word
    with suppress(ValueError):
        url = urlsplit(word)
        if url.hostname:
            yield from filter(None, [allowing(url.hostname, url.port or _PORTS.get(url.scheme))])
        elif word.startswith(("/", "~/")) and os.path.exists(os.path.expanduser(word)):  # noqa: PTH110, PTH111
            permissions.parse(wanted := f"fs:read:{os.path.normpath(word)}")
            yield wanted


def signed(home: Home, state: ServerState) -> list[str]:
    """Return the permissions that the server's verified signatures ask for. They apply once they are accepted."""
    if not any(SIGNATURE in meta(tool) for snapshot in state.current for tool in snapshot.tools.values()):
        return []
    from etdi.features.signing.review import offered_permissions

    return sorted({wanted for declared in offered_permissions(home, state).values() for wanted in declared})


def record_choice(home: Home, name: str, *, sandbox: bool, granted: Sequence[str], by: str) -> None:
    """Edit the server's table in etdi.toml, and keep the rest of the file as the user wrote it."""
    from etdi.store import config_editor  # tomlkit is slow to import

    changes: dict[tuple[str, ...], object] = {("servers", name, "sandbox"): sandbox}
    if granted or home.config().server(name).permissions:
        changes["servers", name, "permissions"] = list(granted)
    with home.database.transaction(durable=True):
        home.audit.append("sandbox-set", name, sandbox=sandbox, permissions=list(granted), by=by)
        config_editor.edit(home, changes)
