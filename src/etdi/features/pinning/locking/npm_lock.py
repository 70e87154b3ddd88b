"""Reads npm's `package-lock.json`."""

import json
import sys

from msgspec import Struct

from etdi.core.jsontext import Object
from etdi.features.pinning.locking.installer import Lock, checked_version

PACKAGES = "node_modules/"


class LockedPackage(Struct, frozen=True):
    """One package of a lock. `place` is its folder, as a path from the lock's."""

    place: str
    entry: Object

    @property
    def name(self) -> str:
        """The package's own name. An entry states one only if it is installed under an alias."""
        return str(self.entry.get("name") or self.place.rpartition(PACKAGES)[2])

    @property
    def version(self) -> str:
        return str(self.entry.get("version", ""))

    @property
    def label(self) -> str:
        """How a pin names the package."""
        return f"{self.name}@{self.version}"

    @property
    def is_from_git(self) -> bool:
        return str(self.entry.get("resolved", "")).startswith("git")

    @property
    def has_script(self) -> bool:
        """Whether installing it runs its code. npm builds a package from Git with that package's own scripts."""
        return bool(self.entry.get("hasInstallScript")) or self.is_from_git

    @property
    def is_hashed(self) -> bool:
        return bool(self.entry.get("integrity") or self.entry.get("inBundle")) or self.is_from_git

    @property
    def is_for_this_system(self) -> bool:
        """A lock lists the optional packages of every system, and npm installs only those of this one."""
        systems = self.entry.get("os") or [sys.platform]
        excludes = any(str(system).startswith("!") for system in systems) and f"!{sys.platform}" not in systems
        return not self.entry.get("optional") or sys.platform in systems or excludes


def packages(text: str) -> list[LockedPackage]:
    """Return the packages that npm installs from a lock on this system."""
    listed = (LockedPackage(place, entry) for place, entry in json.loads(text)["packages"].items())
    return [package for package in listed if PACKAGES in package.place and package.is_for_this_system]


def read(text: str, name: str, request: str) -> Lock:
    """Describe the lock of the package `name`. `request` is the installer's fingerprint."""
    tree = {package.place: package for package in packages(text)}
    own = tree[PACKAGES + name]
    versions: dict[str, set[str]] = {}
    for package in tree.values():
        if package is not own:
            versions.setdefault(package.name, set()).add(package.version)
    return Lock(
        request,
        text,
        checked_version(own.version),
        integrity=str(own.entry.get("integrity", "")),
        dependencies={name: " ".join(sorted(versions[name])) for name in sorted(versions)},
        scripts=sorted({package.label for package in tree.values() if package.has_script}),
        unhashed=sorted({package.label for package in tree.values() if not package.is_hashed}),
    )
