"""Picks the lines of an `.npmrc` that can be handed to npm because they load no code."""

import re
from itertools import takewhile
from pathlib import Path

from etdi.core.errors import ServerError

# The settings that say how to reach a registry, which one to ask, and which of its releases to choose.
CONNECTION = re.compile(r"//.+:\w+|(https-)?proxy|noproxy|strict-ssl|ca|cafile")
REGISTRY = re.compile(r"(@[^:]+:)?registry")
SETTING = re.compile(
    rf"{CONNECTION.pattern}|{REGISTRY.pattern}|_auth\w*|scope|before|min-release-age[\w-]*|tag|legacy-peer-deps"
)


def key_of(line: str) -> str:
    """Return the name that a line sets. That of a list is written with `[]`."""
    return line.partition("=")[0].strip().strip("\"'").removesuffix("[]")


def lines(file: Path, wanted: re.Pattern[str]) -> list[str]:
    """Return the lines that set a name which matches `wanted`. A missing file has none."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return []
    except OSError as error:
        raise ServerError(f"an .npmrc cannot be read: {error.strerror}", str(file)) from None
    outside_sections = takewhile(lambda line: not re.fullmatch(r"\[[^]]*\]\s*", line), text.splitlines())
    return [line for line in outside_sections if "=" in line and wanted.fullmatch(key_of(line))]


def anchored(line: str, folder: Path) -> str:
    """Make a line that names a file by a relative path mean the same when npm runs outside `folder`."""
    key, value = key_of(line), line.partition("=")[2].strip().strip("\"'")
    return f"{key}={absolute(value, folder)}" if key.endswith(("cafile", ":certfile", ":keyfile")) else line


def absolute(path: str, folder: Path) -> str:
    """Resolve a setting's path from `folder`, unless npm has still to expand its beginning."""
    return path if not path or path.startswith(("~", "$")) else str(folder / path)


def project_of(folder: Path) -> Path:
    """Return the nearest folder, from `folder` up, that npm takes for a project."""
    marked = (
        at for at in (folder, *folder.parents) if (at / "package.json").exists() or (at / "node_modules").exists()
    )
    return next(marked, folder)
