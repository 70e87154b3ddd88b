"""The Bundle's files in DSH's home. The rows that switch it on are in `hosts.plans`."""

import shutil
from pathlib import Path

from etdi.core.config.file import UNWRAPPED
from etdi.features.hosts import protected_files
from etdi.features.hosts.known import dsh_home
from etdi.features.hosts.plans import BUNDLE_ROW
from etdi.features.hosts.removals import depart
from etdi.store.home import Home

_SOURCE = Path(__file__).with_name("bundle")


def folder() -> Path:
    """Every profile finds a package here, so no package manager is needed."""
    return dsh_home() / "profiles" / "node_modules" / BUNDLE_ROW


def _outdated() -> list[Path]:
    copies = {file: folder() / file.name for file in _SOURCE.iterdir()}
    return [file for file, copy in copies.items() if not copy.is_file() or copy.read_bytes() != file.read_bytes()]


def is_current() -> bool:
    return not _outdated()


def install() -> None:
    folder().mkdir(parents=True, exist_ok=True)
    for file in _outdated():
        protected_files.write(folder() / file.name, file.read_bytes())


def remove(home: Home) -> None:
    """The servers that only the Bundle knew go with it."""
    for name in home.config().servers:
        if name.endswith(UNWRAPPED):
            depart(home, name, drift=False)
    if folder().is_dir():
        shutil.rmtree(folder())
