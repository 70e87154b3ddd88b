"""Reads the files of `uvx --env-file`."""

import io
import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from etdi.core.errors import ServerError
from etdi.features.pinning.commands import LOADERS

log = logging.getLogger("etdi")


def variables(files: Iterable[Path], env: Mapping[str, str]) -> dict[str, str]:
    """Return what the files add to `env`. A later file wins, and none replaces a variable that is set.

    The files are not pinned, so variables that load code are left out.
    """
    found: dict[str, str] = {}
    for file in reversed(list(files)):
        found = _read(file, {**found, **env}) | found
    for name in sorted(found.keys() & LOADERS - env.keys()):
        log.warning("%s in its --env-file is left out, as it would load code that is not pinned", name)
    return {name: value for name, value in found.items() if name not in env and name not in LOADERS}


def _read(file: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Read one file. Unlike python-dotenv, uv expands `$NAME` too, and nothing in single quotes."""
    from dotenv.parser import parse_stream

    try:
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        raise ServerError("the file that its --env-file names cannot be read", str(file)) from None
    found: dict[str, str] = {}

    def expand(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return env.get(name, found.get(name, "")) if name else "$"

    for line in parse_stream(io.StringIO(text)):
        if line.key and line.value is not None and "\0" not in line.key + line.value:
            is_literal = line.original.string.partition("=")[2].lstrip().startswith("'")
            value = line.value if is_literal else re.sub(r"\\\$|\$\{(\w+)\}|\$([A-Za-z0-9]+)", expand, line.value)
            found.setdefault(line.key, value)
    return found
