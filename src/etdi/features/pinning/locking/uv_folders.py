"""Finds the environments in which uvx has installed a package, and tells the files that were written there later."""

import csv
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from etdi.features.pinning import python
from etdi.features.pinning.locking.installer import LauncherFolder
from etdi.features.pinning.packages import canonical_name


def find(uv_cache: Path, package: str) -> Iterator[LauncherFolder]:
    """Yield each environment in uv's cache that has any version of the package."""
    name = canonical_name(package).replace("-", "_")
    for root in sorted({link.resolve() for link in uv_cache.glob("environments-v*/*/*") if link.is_dir()}):
        for site in python.sites(root):
            prefix = f"{site.relative_to(root).as_posix()}/"
            for info in _infos(site, name):
                tops = {path.removeprefix(prefix).partition("/")[0] for path in _recorded(root, info)} - {".."}
                yield LauncherFolder(str(root), root, [prefix + top for top in sorted(tops)], _unrecorded(root, site))


def _infos(site: Path, name: str) -> list[Path]:
    return [info for info in site.glob("*.dist-info") if info.name.lower().startswith(f"{name}-")]


def _recorded(root: Path, info: Path) -> list[str]:
    """The files that a distribution has installed, by their paths from `root`."""
    with suppress(OSError, csv.Error), (info / "RECORD").open(encoding="utf-8", errors="replace", newline="") as record:
        site = info.parent.relative_to(root).as_posix()
        return [f"{site}/{row[0]}" for row in csv.reader(record) if row]
    return []


def _unrecorded(root: Path, site: Path) -> Callable[[str, os.stat_result], bool]:
    """Make the test of whether a file belongs to no distribution. The records are read when it is first used."""
    recorded = cache(
        lambda: {os.path.normpath(path) for info in site.glob("*.dist-info") for path in _recorded(root, info)}
    )

    def is_unrecorded(path: str, _stat: os.stat_result) -> bool:
        return os.path.normpath(path) not in recorded()

    return is_unrecorded
