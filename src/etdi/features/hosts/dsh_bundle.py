"""Installs and removes the Bundle, which is etdi's plugin for DSH. The rows that switch it on are in `plans.py`."""

import shutil
from pathlib import Path

from etdi.core.config.file import UNWRAPPED
from etdi.features.hosts import dsh_servers
from etdi.features.hosts.known import dsh_home
from etdi.features.hosts.plans import BUNDLE_ROW
from etdi.features.hosts.removals import remove_server
from etdi.store import files
from etdi.store.home import Home

_SOURCE = Path(__file__).with_name("bundle")


def folder() -> Path:
    """Return the Bundle's folder. Every profile of DSH finds a package here, so no package manager is needed."""
    return dsh_home() / "profiles" / "node_modules" / BUNDLE_ROW


def _outdated() -> list[Path]:
    copies = {file: folder() / file.name for file in _SOURCE.iterdir()}
    return [file for file, copy in copies.items() if not copy.is_file() or copy.read_bytes() != file.read_bytes()]


def is_current() -> bool:
    return not _outdated()


def install() -> None:
    folder().mkdir(parents=True, exist_ok=True)
    for file in _outdated():
        files.write(folder() / file.name, file.read_bytes())


def remove(home: Home) -> None:
    """Remove the Bundle, and the servers that etdi knew only through it."""
    for name in home.generation().config.servers:
        if name.endswith(UNWRAPPED):
            remove_server(home, name, drift=False)
    dsh_servers.write_to_config(home)
    if folder().is_dir():
        shutil.rmtree(folder())
