"""The programs that a sandbox is made of."""

import platform
import shutil
import sys
from pathlib import Path

from etdi.features.sandbox.grants import Grants

ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
_DEBIAN = {"bwrap": "bubblewrap", "socat": "socat", "rg": "ripgrep", "node": "nodejs"}


def runtime() -> Path | None:
    """The folder of @anthropic-ai/sandbox-runtime, found by its command."""
    command = shutil.which("srt")
    folder = Path(command).resolve().parent.parent if command else None
    return folder if folder and (folder / "dist" / "sandbox" / "sandbox-manager.js").is_file() else None


def socket_filter() -> Path | None:
    """sandbox-runtime's program that forbids Unix sockets, and then starts its arguments."""
    folder, machine = runtime(), {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
    program = folder / "vendor" / "seccomp" / machine / "apply-seccomp" if folder and machine else None
    return program if program and program.is_file() else None


def lacking(grants: Grants, *, channel: bool) -> list[tuple[str, str]]:
    """What a sandbox with these grants needs and cannot find, each with how to install it."""
    if sys.platform not in ("linux", "darwin"):
        return [("Linux or macOS", "run the server under WSL 2, or set `sandbox = false`")]
    linux = sys.platform == "linux"
    needed = ["bwrap"] if linux else ["node"]
    if linux and (grants.hosts or channel):
        needed += ["socat", "rg", "node"] if grants.hosts else ["socat"]
    install = "sudo apt-get install" if linux else "brew install"
    missing = [(_DEBIAN[name], f"{install} {_DEBIAN[name]}") for name in needed if not shutil.which(name)]
    if (grants.hosts or not linux) and runtime() is None:
        missing.append(("sandbox-runtime", "npm install --global @anthropic-ai/sandbox-runtime@0.0.78"))
    return missing
