"""Makes `uv pip` see the configuration that `uvx` sees.

They read the same files, but only `uv pip` obeys the `[pip]` section, which can name another index. uv has no option
that leaves a section out, so it is given a copy without it.
"""

import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.locking import tools
from etdi.features.pinning.locking.requirements import Options, values

# These switch builds on, or apply to `uv pip` and not to `uvx`.
IGNORED = (
    *("no-binary", "no-binary-package"),
    *("pip", "constraint-dependencies", "override-dependencies", "exclude-dependencies"),
)
IGNORED_VARIABLES = (
    *("UV_NO_BINARY", "UV_NO_BINARY_PACKAGE", "UV_NO_VERIFY_HASHES"),
    *("UV_EXCLUDE", "UV_SYSTEM_PYTHON", "UV_VENV_SEED"),
)
# These choose among releases, so an install from a lock must not see them: they may have changed since.
CHOOSING = ("exclude-newer", "exclude-newer-package")
CHOOSING_VARIABLES = ("UV_EXCLUDE_NEWER", "UV_CONSTRAINT", "UV_OVERRIDE")
_PLACES = ("find-links", "index", "url", "index-url", "extra-index-url", "cache-dir")


def is_on(context: CommandContext, variable: str) -> bool:
    """Whether one of uv's variables for a flag is set to true."""
    return context.env.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def read(context: CommandContext, options: Options) -> Object:
    """Return the user's and the system's settings, merged as uv does it. uvx reads none of a project's."""
    merged: Object = {}
    for file in _files(context, options):
        try:
            settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):
            raise ServerError("a configuration file of uv's cannot be read", str(file)) from None
        for key, value in settings.items():
            merged[key] = _merged(merged.get(key), _anchored(key, value, file.parent))
    return merged


@contextmanager
def without(settings: Object, keys: Collection[str]) -> Iterator[Path | None]:
    """Yield a file that has all settings but these, or None if none of them is set. It may hold a login."""
    if settings.keys().isdisjoint(keys):
        yield None
        return
    import tomlkit

    with tools.temporary_folder() as folder:
        kept = {key: value for key, value in settings.items() if key not in keys}
        (folder / "uv.toml").write_text(tomlkit.dumps(kept), encoding="utf-8")
        yield folder / "uv.toml"


def _files(context: CommandContext, options: Options) -> list[Path]:
    """The files that uvx reads, the one that counts most first."""
    env = context.env
    if named := next(reversed(values(options, "--config-file")), env.get("UV_CONFIG_FILE")):
        return [context.cwd / named]
    if ("--no-config", None) in options or is_on(context, "UV_NO_CONFIG"):
        return []
    if os.name == "nt":
        user, systems = env.get("APPDATA", ""), [env.get("PROGRAMDATA", "")]
    else:
        user = env.get("XDG_CONFIG_HOME") or f"{env.get('HOME') or Path.home()}/.config"
        systems = [*(env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    places = [[user], [] if is_on(context, "UV_NO_SYSTEM_CONFIG") else systems]
    found = ([file for at in folders if at and (file := Path(at, "uv", "uv.toml")).is_file()] for folders in places)
    return [files[0] for files in found if files]


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, list) and isinstance(second, list):
        return first + second
    if isinstance(first, dict) and isinstance(second, dict):
        return second | first
    return second if first is None else first


def _anchored(key: str, value: Any, folder: Path) -> Any:
    """Make the paths in a setting absolute. uv takes them from the folder of their file."""
    if key not in _PLACES:
        return value
    if isinstance(value, list):
        return [_anchored(key, each, folder) for each in value]
    if isinstance(value, dict):
        return {name: _anchored(name, each, folder) for name, each in value.items()}
    return str(folder / value) if isinstance(value, str) and "://" not in value else value
