"""One package's folder in the home: its copies, its data and its ledger."""

import logging
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from etdi.features.pinning.commands import digest
from etdi.features.pinning.copies import holds, manifest, rules
from etdi.features.pinning.copies.data import DataPlace, Ledger, PackageData
from etdi.features.pinning.copies.manifest import CopyManifest, Inspection
from etdi.features.pinning.locking.installer import Installer, LauncherFolder
from etdi.features.pinning.packages import package_url
from etdi.store.home import Home

log = logging.getLogger("etdi")

_LEDGER = "ledger.json"


class PrivateCopy:
    """One installed tree. What is read of it is kept, so use it only under one hold of the package's lock."""

    def __init__(self, root: Path) -> None:
        self.root, self.id = root, root.name
        self.manifest_file, self.use_file = root.with_suffix(".json"), root.with_suffix(".use")

    @cached_property
    def manifest(self) -> CopyManifest | None:
        return CopyManifest.read(self.manifest_file)

    @cached_property
    def inspection(self) -> Inspection:
        assert self.manifest
        return manifest.inspect(self.root, self.manifest)

    @cached_property
    def is_in_use(self) -> bool:
        return holds.is_shared(self.use_file)

    @property
    def place(self) -> DataPlace:
        return DataPlace(self.id, self.root, self.inspection.data, is_intact=not self.inspection.needs_reinstall)


class PackageFolder:
    """A package's folder, while this process is the only one that may change it. `opened` makes one."""

    def __init__(self, path: Path, ledger: Ledger) -> None:
        self.path, self.ledger, self.data = path, ledger, PackageData(path, ledger)
        names = sorted({file.stem for file in path.glob("copies/[!.]*")})
        self.copies = [PrivateCopy(path / "copies" / name) for name in names]

    def collect(self, installer: Installer | None = None, *, is_thorough: bool = False) -> None:
        """Take the data from every copy and, given an `installer`, from its launcher's folders.

        Of those, only the package's own part is searched, unless `is_thorough` is set.
        """
        places = [copy.place for copy in self.copies if copy.manifest and copy.id not in self.ledger.trials]
        if installer:
            places += [launcher_place(folder, is_thorough) for folder in self.launcher_folders(installer)]
        self.data.collect(*places)

    def launcher_folders(self, installer: Installer) -> list[LauncherFolder]:
        return [folder for cache in self.ledger.caches for folder in installer.launcher_folders(Path(cache))]

    def learn_cache(self, cache: Path | None) -> None:
        """Note where the launcher keeps its folders."""
        if cache and str(cache) not in self.ledger.caches:
            self.ledger.caches.append(str(cache))

    def clean(self, copy: PrivateCopy) -> None:
        """Take the edited files and the added code out of a copy that is not in use."""
        kept = []
        for path in copy.inspection.foreign:
            if rules.is_bytecode(path):
                (copy.root / path).unlink()
            else:
                kept.append(self.data.keep(copy.root / path, path))
        if kept:
            more = f" and {len(kept) - 1} more" if kept[1:] else ""
            log.warning("files that are not the accepted ones were taken out of its package: %a%s", str(kept[0]), more)

    def remove_unused(self, used: Collection[str]) -> None:
        """Remove each copy that is neither in `used` nor running. Its data must have been collected."""
        for copy in [copy for copy in self.copies if copy.id not in used and not copy.is_in_use]:
            if copy.manifest and copy.id not in self.ledger.trials:
                self.clean(copy)
            elif not copy.manifest and copy.id in self.ledger.alike and copy.root.exists():
                # It has run, and without its manifest nothing tells its data from the rest.
                (self.path / "kept").mkdir(exist_ok=True)
                copy.root.rename(self.path / "kept" / f"damaged-{copy.id}")
            self.data.forget(copy.id)
            self.ledger.trials.discard(copy.id)
            self.ledger.write_if_changed(self.path / _LEDGER)
            copy.manifest_file.unlink(missing_ok=True)
            shutil.rmtree(copy.root, ignore_errors=True)
            copy.use_file.unlink(missing_ok=True)
            self.copies.remove(copy)

    def new_copy(self) -> PrivateCopy:
        copy = PrivateCopy(self.path / "copies" / os.urandom(6).hex())
        copy.root.mkdir(parents=True)
        return copy


@contextmanager
def opened(path: Path) -> Iterator[PackageFolder]:
    """Lock a package's folder for a block. This is brief: no install runs under this lock."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.mkdir(exist_ok=True)
    with holds.alone(path / "folder.lock"):
        folder = PackageFolder(path, Ledger.read(path / _LEDGER))
        try:
            yield folder
        finally:
            folder.ledger.write_if_changed(path / _LEDGER)


def all_packages(home: Home) -> Path:
    return home.path / "packages"


def path_of(home: Home, kind: str, name: str) -> Path:
    """Return a package's folder. All its versions, and all servers that run it, share one."""
    url = package_url(kind, name, "")
    plain = re.sub(r"[^a-z0-9]+", "-", name.rpartition("/")[2].lower())[:40]
    return all_packages(home) / f"{kind}-{plain}-{digest(url)[:8]}"


def launcher_place(folder: LauncherFolder, is_thorough: bool) -> DataPlace:
    """Find the data in a launcher's folder."""
    tree = manifest.scan(folder.root, [""] if is_thorough else folder.own)
    files = {
        path: status
        for path, status in tree.items()
        if "/" in path and not path.endswith(rules.BESIDE)  # the files at the top are the launcher's own
        if manifest.is_data(path, status, tree) and folder.was_written(path, status)
    }
    return DataPlace(folder.name, folder.root, files)
