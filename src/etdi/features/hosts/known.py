"""Lists the hosts that etdi knows, and where each keeps its servers."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct


class Host(Struct, frozen=True):
    """A program that runs MCP servers, with the peculiarities of its configuration file."""

    id: str
    title: str
    variables: Literal["none", "braced", "shell"] = "none"  # "shell" expands $NAME too
    url_key: str = "url"
    typed: bool = False  # whether a remote entry must name its `type`


CLAUDE_DESKTOP = Host("claude-desktop", "Claude Desktop")
CLAUDE_CODE = Host("claude-code", "Claude Code", "braced", typed=True)
CURSOR = Host("cursor", "Cursor", "braced")
VS_CODE = Host("vscode", "VS Code", "braced", typed=True)
CODEX = Host("codex", "Codex")
GEMINI = Host("gemini", "Gemini CLI", "shell", typed=True)
WINDSURF = Host("windsurf", "Windsurf", "braced", url_key="serverUrl")
ZED = Host("zed", "Zed")
DSH = Host("dsh", "DSH")
OTHER = Host("other", "Host", "braced", typed=True)
HOSTS = {host.id: host for host in (CLAUDE_DESKTOP, CLAUDE_CODE, CURSOR, VS_CODE, CODEX, GEMINI, WINDSURF, ZED, DSH)}

CLAUDE_CODE_MANAGED = "managed-mcp.json"
DSH_PATCH = "cordis.patch.yml"
_IN_A_PROJECT = {
    ".mcp.json": CLAUDE_CODE,
    ".cursor/mcp.json": CURSOR,
    ".vscode/mcp.json": VS_CODE,
    ".codex/config.toml": CODEX,
    ".gemini/settings.json": GEMINI,
    ".zed/settings.json": ZED,
}
_BY_NAME = {
    "claude_desktop_config.json": CLAUDE_DESKTOP,
    ".claude.json": CLAUDE_CODE,
    CLAUDE_CODE_MANAGED: CLAUDE_CODE,
    "mcp_config.json": WINDSURF,
}
_BY_SUFFIX = {".toml": CODEX, ".yml": DSH, ".yaml": DSH}


class Place(Struct, frozen=True):
    """One configuration file, which need not exist."""

    host: Host
    path: Path
    project: Path | None = None  # set for a project's file, which others may share


def claude_code_folder() -> Path:
    """The folder that holds the user's settings for Claude Code."""
    return _folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude")


def dsh_home() -> Path:
    return _folder("DSH_HOME", Path.home() / ".dsh")


def dsh_patch() -> Path:
    """Return the path of the configuration file that applies to all of DSH's profiles."""
    return dsh_home() / DSH_PATCH


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def _of_the_user() -> Iterator[tuple[Host, Path]]:
    """List where each host keeps the user's own configuration on this system."""
    user = Path.home()
    dot_config = applications = _folder("XDG_CONFIG_HOME", user / ".config")
    if sys.platform == "darwin":
        applications = user / "Library/Application Support"
    if sys.platform == "win32":
        dot_config = applications = _folder("APPDATA", user / "AppData/Roaming")
        for folder in _folder("LOCALAPPDATA", user / "AppData/Local").glob("Packages/Claude_*"):
            yield CLAUDE_DESKTOP, folder / "LocalCache/Roaming/Claude/claude_desktop_config.json"
    yield CLAUDE_DESKTOP, applications / "Claude/claude_desktop_config.json"
    yield CLAUDE_CODE, _folder("CLAUDE_CONFIG_DIR", user) / ".claude.json"
    yield CURSOR, user / ".cursor/mcp.json"
    for edition in ("Code", "Code - Insiders"):
        yield VS_CODE, applications / edition / "User/mcp.json"
        yield from ((VS_CODE, path) for path in sorted((applications / edition).glob("User/profiles/*/mcp.json")))
    yield CODEX, _folder("CODEX_HOME", user / ".codex") / "config.toml"
    yield GEMINI, _folder("GEMINI_CLI_HOME", user) / ".gemini/settings.json"
    yield WINDSURF, user / ".codeium/windsurf/mcp_config.json"
    yield WINDSURF, dot_config / "devin/mcp_config.json"
    yield ZED, dot_config / "zed/settings.json"
    yield DSH, dsh_patch()
    yield from ((DSH, path) for path in sorted(dsh_home().glob(f"profiles/*/{DSH_PATCH}")))


def places() -> list[Place]:
    """List the user's files, then those of the project in the current folder."""
    found = {path: Place(host, path) for host, path in _of_the_user()}
    for name, host in _IN_A_PROJECT.items():
        found.setdefault(Path.cwd() / name, Place(host, Path.cwd() / name, Path.cwd()))
    return list(found.values())


def place_of(path: Path) -> Place:
    """Work out from its path which host reads a file that the user has named."""
    path = Path(os.path.normpath(path.absolute()))
    for host, known in _of_the_user():
        if known == path:
            return Place(host, path)
    for name, host in _IN_A_PROJECT.items():
        if path.match(name):
            return Place(host, path, path.parents[name.count("/")])
    return Place(_BY_NAME.get(path.name) or _BY_SUFFIX.get(path.suffix.lower(), OTHER), path)
