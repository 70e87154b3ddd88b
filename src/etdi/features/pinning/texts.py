"""Keeps the text of accepted code files, so that a later review can show how they have changed.

A text is stored in the home under its SHA-256, and counts only if it has the hash that the pin names. So a review shows
exactly what was accepted and what would be, or says that it cannot. A file that may hold a secret is never kept.
"""

import hashlib
import re
from pathlib import Path

from etdi.core import limits
from etdi.features.pinning.launch import accepted_pins
from etdi.features.pinning.rules import CodePin
from etdi.store.home import Home

MAX_FILE_BYTES = 256 * 1024
MAX_PIN_BYTES = 16 * limits.MIB

_SECRET_FILE = re.compile(r"\.npmrc|\.yarnrc.*|\.netrc|\.pypirc|\.env(\..*)?|uv\.toml|(secrets?|credentials)\.\w+")
# Each hides a single word, and never one that is called, so little that a reviewer must see can be hidden this way.
_SECRET_VALUE = re.compile(
    r"(?i)((?:key|token|secret|password|passwd)\w{0,20}[\"']?(?: ?[=:] ?[\"']|=)|\bbearer )"
    r"(?=[\w-]{0,200}\d)[\w-]{16,}+(?![(\[])"
    r"|(://[\w%.~-]{0,100}:)[\w%.~-]+(?=@)"
)


def is_secret_file(path: str) -> bool:
    """Whether a file is, by its name, one that holds logins."""
    return bool(_SECRET_FILE.fullmatch(Path(path).name.lower()))


def masked(text: str) -> str:
    """Put stars in place of what looks like a key or a password."""
    return _SECRET_VALUE.sub(r"\1\2***", text)


def current(pin: CodePin, path: str) -> str | None:
    """Return the text of one of a pin's files as it is on the disk, unless it has changed again."""
    return _read(Path(pin.root, path), pin.files[path])


def accepted(home: Home, pin: CodePin, path: str) -> str | None:
    """Return the text that was kept of one of an accepted pin's files."""
    return _read(_folder(home) / pin.files[path], pin.files[path])


def keep_accepted(home: Home) -> None:
    """Keep the texts of all accepted pins, and remove the others."""
    folder = _folder(home)
    pins = [pin for state in home.servers.all() for pin in accepted_pins(state)]
    wanted = {digest for pin in pins for digest in pin.files.values()}
    for file in folder.glob("*"):
        if file.name not in wanted:
            file.unlink(missing_ok=True)
    for pin in pins:
        _keep(home, pin)


def _keep(home: Home, pin: CodePin) -> None:
    room = MAX_PIN_BYTES
    for path, digest in pin.files.items():
        kept = accepted(home, pin, path)
        text = None if is_secret_file(path) else kept or current(pin, path)
        if text is None or len(text.encode()) > room:
            continue
        if kept is None and masked(text) == text and "PRIVATE KEY-----" not in text:
            _folder(home).mkdir(mode=0o700, exist_ok=True)
            file = _folder(home) / digest
            file.touch(mode=0o600)
            file.write_bytes(text.encode())  # half a file has another hash, and is written again
        room -= len(text.encode())


def _folder(home: Home) -> Path:
    return home.path / "accepted-code"


def _read(file: Path, digest: str) -> str | None:
    """Read a file if it is small, is text, and has this hash."""
    try:
        if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
            return None
        content = file.read_bytes()
        return content.decode() if hashlib.sha256(content).hexdigest() == digest and b"\0" not in content else None
    except (OSError, ValueError):
        return None
