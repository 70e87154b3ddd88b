"""Reads what a command asks a registry for."""

import json
import re
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from etdi.features.pinning.commands import Command

_NPM = re.compile(r"((?:@\w[\w.-]*/)?\w[\w.-]*)(?:@([\w.^~<>=*| +-]+))?")
_PYPI = re.compile(r"([A-Za-z0-9][\w.-]*)(\[[\w,. -]+\])?(?:@([\w.!+]+)|\s*([=<>~!][\w.=<>~!,*+ ]+))?")
_IMAGE = re.compile(r"(\w[\w./:-]*?)(?::\w[\w.-]*)?(?:@(sha256:[0-9a-f]{64}))?")
_VERSION = re.compile(r"\d[\w.!+-]*")


class PackageRequest(Struct, frozen=True):
    """What a command asks a registry for, such as `name@^1.2`."""

    name: str
    range: str = ""  # as the registry's tool takes it
    exact: str = ""  # the version or digest, if the request allows only one
    extras: str = ""


def canonical_name(name: str) -> str:
    """Spell the name of a Python package as PEP 503 does."""
    return re.sub(r"[-_.]+", "-", name).lower()


def package_url(kind: str, name: str, version: str) -> str:
    """Make the package URL that a signature's origins are matched against."""
    name = canonical_name(name) if kind == "pypi" else name
    return f"pkg:{kind}/{quote(name)}" + (f"@{quote(version, safe='')}" if version else "")


def request_of(launch: Command) -> PackageRequest | None:
    """Parse a command's entry as a request to a registry. Returns None for a path, a URL or a repository."""
    entry = launch.entry
    if entry.endswith((".tgz", ".tar.gz", ".whl", ".py")):
        return None
    if launch.kind == "npm" and (match := _NPM.fullmatch(entry)):
        wanted = match[2] or ""
        return PackageRequest(match[1], wanted, wanted if re.fullmatch(r"\d+\.\d+\.\d+([-+][\w.+-]+)?", wanted) else "")
    if launch.kind == "pypi" and (match := _PYPI.fullmatch(entry)):
        wanted = match[4] or (f"=={match[3]}" if match[3] not in (None, "latest") else "")
        exact = wanted[2:] if wanted.startswith("==") and _VERSION.fullmatch(wanted[2:]) else ""
        return PackageRequest(match[1], wanted, exact, match[2] or "")
    if launch.kind == "image" and (match := _IMAGE.fullmatch(entry)):
        return PackageRequest(match[1], entry, match[2] or "")
    return None


def npm_programs(package: Path) -> dict[str, str]:
    """Return the programs that a package offers, with their paths in it."""
    try:
        manifest = json.loads((package / "package.json").read_bytes())
        offered = manifest["bin"] if isinstance(manifest["bin"], dict) else {manifest["name"]: manifest["bin"]}
        return {Path(name).name: str(path) for name, path in offered.items()}
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
