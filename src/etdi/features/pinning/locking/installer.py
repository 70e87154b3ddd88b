"""The interface to a package manager, and the lock that it makes."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from etdi.core import jsontext
from etdi.core.errors import ServerError
from etdi.features.pinning.commands import Words
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.packages import PackageRequest
from etdi.features.pinning.rules import CodePin


class Lock(Struct, frozen=True, dict=True, omit_defaults=True):
    """The version and hash of a package and of all that it depends on. `CodePin` explains the fields that it shares."""

    request: str  # a digest of what the command asked for
    text: str  # the package manager's own lock file
    version: str
    integrity: str
    dependencies: dict[str, str]
    scripts: list[str] = []
    unhashed: list[str] = []
    python: str = ""

    @cached_property
    def digest(self) -> str:
        return jsontext.digest(to_builtins(self))

    def described_in(self, pin: CodePin) -> CodePin:
        """Return `pin`, completed with this lock."""
        pin = replace(pin, version=self.version, integrity=self.integrity, lock=self.digest, python=self.python)
        return replace(pin, dependencies=self.dependencies, scripts=self.scripts, unhashed=self.unhashed)


class PublishedRelease(Struct, frozen=True):
    """What a registry says of one version."""

    version: str
    integrity: str = ""
    published: datetime | None = None
    deprecated: str | None = None  # the publisher's own words; for Python, why it was yanked


class LauncherFolder(Struct, frozen=True):
    """A folder in which a launcher has installed the package, laid out as a private copy is."""

    name: str  # it changes when the launcher installs the package afresh, which loses the files that were there
    root: Path
    own: list[str]  # the paths below `root` that are the package's own, and not a dependency's
    was_written: Callable[[str, os.stat_result], bool]  # whether a file was written after the install


class NeedsScripts(ServerError):
    """A package cannot be locked or installed without running code of it. `quoted` names the packages."""

    def __init__(self, packages: Collection[str]) -> None:
        message = "its package cannot be installed without running a build. Ask the user to review it in etdi"
        super().__init__(message, ", ".join(sorted(packages)))


class NoRelease(ServerError):
    """The registry has answered, and has no release that fits."""


def checked_version(version: str) -> str:
    """Return a version that a registry or a pin gives. Raises if a package manager could read it as anything else."""
    if not re.fullmatch(r"v?\d[\w.+!-]{0,255}", version, re.ASCII) or version.endswith((".tgz", ".tar", ".gz")):
        raise ServerError("the version of its package is not a version number", version[:300])
    return version


class Installer(ABC):
    """Does for one command what its launcher would, in separate steps. Each raises `ServerError` if it fails."""

    def __init__(self, context: CommandContext, request: PackageRequest) -> None:
        self.context, self.request = context, request

    @property
    def fingerprint(self) -> str:
        """A digest of what the command asks for."""
        launch = self.context.launch
        return jsontext.digest([launch.kind, launch.entry.removesuffix("@latest"), launch.options])

    @property
    def named_program(self) -> str | None:
        """The program that the command names apart from its package, as in `--from PACKAGE PROGRAM`."""
        launch = self.context.launch
        return launch.words[launch.rest - 1] if launch.at < launch.rest - 1 else None

    @property
    @abstractmethod
    def unknown_option(self) -> str | None:
        """The name of an option or a setting of the launcher's that this installer cannot honour, if there is one.

        It also names a package manager that is needed and missing. Finding out may start a program.
        """

    # Locking

    @abstractmethod
    def lock(self, version: str = "", *, before: datetime | None = None, may_build: bool = False) -> Lock:
        """Lock what the launcher would run now, or else this `version`. `before` replaces the user's cooldown.

        No code of a package runs, unless `may_build` is set. Raises `NeedsScripts` if some would have to.
        """

    @abstractmethod
    def release(self, version: str = "") -> PublishedRelease:
        """Ask the registry about one version, by default the newest that the command's request allows."""

    @abstractmethod
    def sort_key(self, version: str) -> Any:
        """Return a value by which newer versions sort later. Raises `ValueError` for text that is no version."""

    # Private copies

    @abstractmethod
    def install(self, lock: Lock, folder: Path, scripts: Collection[str]) -> None:
        """Install exactly `lock` into the empty `folder`. Of the lock's scripts, only those in `scripts` run."""

    @abstractmethod
    def command(self, folder: Path) -> tuple[Words, dict[str, str]]:
        """Return the server's command for an installed copy, and the variables that the launcher would have set."""

    def _starting(self, programs: Path, name: str) -> tuple[Words, dict[str, str]]:
        """Do the work of `command`, for the program `name` in the folder `programs`."""
        program = self.context.which(str(programs / name)) if Path(name).name == name else None
        if program is None:
            raise ServerError("the server's package has no program of the name that its command gives")
        search = os.pathsep.join([str(programs), self.context.env.get("PATH", os.defpath)])
        return (str(program), *self.context.launch.words[self.context.launch.rest :]), {"PATH": search}

    # The launcher's own folders. They are known for npx and uvx.

    def cache(self) -> Path | None:
        """Ask where the launcher keeps what it installs. This starts a program, so the answer is kept."""
        return None

    def launcher_folders(self, cache: Path) -> Iterator[LauncherFolder]:
        """Yield each folder below `cache` in which the launcher has installed any version of the package."""
        yield from ()

    def prepare_launcher(self, *, run_scripts: bool) -> Path:
        """Have the launcher install what the command would run without etdi, and return the root of that folder."""
        raise ServerError(f"etdi does not know where {self.context.launch.launcher} keeps its packages")

    @abstractmethod
    def through_launcher(self, version: str, integrity: str) -> tuple[Words, str]:
        """Return the command that has the launcher run one version, and the integrity of what it would run.

        That is `integrity` itself, where the launcher does not tell.
        """
