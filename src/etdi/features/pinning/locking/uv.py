"""Locks and installs a Python package with uv, in place of `uvx`.

Only wheels are taken, unless the user agrees to a build: building a source archive runs its code.
"""

import csv
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from etdi.core.errors import ServerError
from etdi.features.pinning import python
from etdi.features.pinning.commands import Words, digest
from etdi.features.pinning.locking import tools
from etdi.features.pinning.locking.installer import (
    Installer,
    LauncherFolder,
    Lock,
    NeedsScripts,
    NoRelease,
    PublishedRelease,
)
from etdi.features.pinning.packages import canonical_name

# The options of uvx, by the step that needs them.
_EVERY_STEP = """
    --config-file --no-config --directory --offline --system-certs --native-tls --allow-insecure-host
    --managed-python --no-managed-python --no-python-downloads --python-preference
""".split()  # noqa: SIM905
_FETCHING = """
    --index --default-index -i --index-url --extra-index-url -f --find-links --no-index --index-strategy
    --keyring-provider --torch-backend -b --build-constraints -C --config-setting --config-settings-package
""".split()  # noqa: SIM905
_RESOLVING = """
    -c --constraints --constraint --overrides --override --resolution --prerelease --prerelease-package
    --fork-strategy --exclude-newer --exclude-newer-package --cache-dir
""".split()  # noqa: SIM905
_READ_HERE = "--from --spec -w --with --with-requirements -p --python --no-build".split()  # noqa: SIM905
_WITHOUT_EFFECT = """
    -q --quiet -v --verbose --color --no-progress --isolated --no-env-file --project -n --no-cache --refresh
    --refresh-package --reinstall --reinstall-package -U --upgrade -P --upgrade-package --link-mode --compile-bytecode
    --no-sources
""".split()  # noqa: SIM905

_NO_PROJECT = "--project=/"  # uvx ignores the project that it starts in, and `uv pip` would not
_ONLY_WHEELS = "--only-binary=:all:"
_PROGRAMS = "Scripts" if os.name == "nt" else "bin"
_NAMED_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,. -]+\])?[\w.=<>~!,*+ ]*(;.*)?")
_MAX_BUILDS = 20


class Uv(Installer):
    @property
    def unknown_option(self) -> str | None:
        known = (*_EVERY_STEP, *_FETCHING, *_RESOLVING, *_READ_HERE, *_WITHOUT_EFFECT)
        for name, value in self.context.launch.runner_options:
            # A folder or a repository has no hash.
            is_unhashed = name in ("-w", "--with") and not _NAMED_REQUIREMENT.fullmatch(value or "")
            if name not in known or is_unhashed:
                return name
        return None

    # Locking

    def lock(self, version: str = "", *, before: datetime | None = None, may_build: bool = False) -> Lock:
        # The version is chosen first, as leaving out source archives could choose an older one than uvx would.
        version = version or self._newest("", before).version
        interpreter, built = self._asked_python, list[str]()
        while len(built) < _MAX_BUILDS:
            try:
                text = self._compile_tree(version, interpreter, built, before)
                return self._read_lock(text, built, self._minor_version(interpreter))
            except NoRelease as error:
                said = " ".join(error.quoted.split())
                needed = re.search(r"requires Python (>=3[\d.]*)", said)
                unbuilt = re.search(r"([\w.-]+?)(?:[=<>!~][^ ]*)? (?:has|have) no usable wheels", said)
                if needed and interpreter is None:  # uvx looks for another Python too
                    interpreter = needed[1]
                elif unbuilt is None or unbuilt[1] in built:
                    raise
                elif may_build and ("--no-build", None) not in self.context.launch.runner_options:
                    built.append(unbuilt[1])
                else:
                    raise NeedsScripts([unbuilt[1]]) from None
        raise ServerError(f"its package cannot be locked, as more than {_MAX_BUILDS} of its parts have no wheel")

    @property
    def _asked_python(self) -> str | None:
        return next(reversed(self.context.launch.values("-p", "--python")), None) or self.context.env.get("UV_PYTHON")

    def _compile_tree(self, version: str, interpreter: str | None, built: list[str], before: datetime | None) -> str:
        launch = self.context.launch
        wanted = [f"{self.request.name}{self.request.extras}=={version}", *launch.values("-w", "--with")]
        options = ["--generate-hashes", "--no-annotate", *_building(built), *launch.values("--with-requirements")]
        return self._compile(wanted, options, interpreter, before, doing="locking its package")[0]

    def _compile(
        self, wanted: list[str], options: list[str], interpreter: str | None, before: datetime | None, *, doing: str
    ) -> tuple[str, str]:
        given = self._options(_FETCHING, _RESOLVING)
        if before:
            given = [option for option in given if not option.startswith("--exclude-newer=")]
            given.append(f"--exclude-newer={before.isoformat()}")
        given += [f"--python={interpreter}"] if interpreter else []
        words = ("pip", "compile", "--system", "--no-header", "--refresh", *given, *options, "-")
        return self._uv(*words, doing=doing, stdin="\n".join(wanted))

    def _minor_version(self, interpreter: str | None) -> str:
        words = ("python", "find", "--system", "--show-version", *([interpreter] if interpreter else []))
        return ".".join(self._uv(*words, doing="finding Python")[0].strip().split(".")[:2])

    def _read_lock(self, text: str, built: list[str], minor_version: str) -> Lock:
        versions, hashes = {}, {}
        for line in text.replace("\\\n", " ").splitlines():
            if found := re.match(r"([\w.-]+)(?:==|\s*@\s*)(\S+)", line):
                name = canonical_name(found[1])
                versions[name], hashes[name] = found[2], sorted(re.findall(r"--hash=(\S+)", line))
        if unhashed := [name for name in versions if not hashes[name]]:
            raise ServerError("its package cannot be locked, as a part of it has no hash", ", ".join(unhashed))
        scripts = sorted(f"{name}@{versions[name]}" for name in map(canonical_name, built) if name in versions)
        own = canonical_name(self.request.name)
        integrity = f"sha256:{digest(' '.join(hashes[own]))}"
        return Lock(self.fingerprint, text, versions.pop(own), integrity, versions, scripts, python=minor_version)

    def release(self, version: str = "") -> PublishedRelease:
        return self._newest(version, None)

    def _newest(self, version: str, before: datetime | None) -> PublishedRelease:
        """Resolve the package alone, which needs no metadata and so builds nothing."""
        wanted = self.request.name + (f"=={version}" if version else self.request.range)
        options = ["--no-deps", "--format=pylock.toml"]
        output, errors = self._compile([wanted], options, self._asked_python, before, doing="asking its registry")
        try:
            package = tomllib.loads(output)["packages"][0]
            archives = [*package.get("wheels", ()), package.get("sdist", {})]
            times = [archive["upload-time"].astimezone(UTC) for archive in archives if "upload-time" in archive]
            yanked = re.search(r'is yanked(?: \(reason: "(.*)"\))?', errors)
            deprecated = (yanked[1] or "") if yanked else None
            return PublishedRelease(package["version"], published=min(times, default=None), deprecated=deprecated)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServerError("the registry's answer cannot be read") from None

    def sort_key(self, version: str) -> Any:
        from packaging.version import Version

        return Version(version)

    # Private copies

    def install(self, lock: Lock, folder: Path, scripts: Collection[str]) -> None:
        if unaccepted := set(lock.scripts).difference(scripts):
            raise NeedsScripts(unaccepted)
        asked = self._asked_python
        interpreter = asked if asked and self._minor_version(asked) == lock.python else lock.python
        self._uv("venv", f"--python={interpreter}", str(folder), doing="making its environment")
        # uv does not hash its cache again, and would link the files in it, so an edit there would reach the copy.
        exactly = ("--require-hashes", "--no-cache", "--link-mode=copy", "--compile-bytecode")
        built = [script.rpartition("@")[0] for script in scripts]
        words = ("pip", "sync", f"--python={folder}", *exactly, *_building(built), *self._options(_FETCHING), "-")
        self._uv(*words, doing="installing its package", stdin=lock.text, seconds=tools.INSTALL_SECONDS)

    def command(self, folder: Path) -> tuple[Words, dict[str, str]]:
        return self._starting(folder / _PROGRAMS, self.named_program or self.request.name)

    # The launcher's own folders

    def cache(self) -> Path | None:
        given = self._options(["--cache-dir"], _EVERY_STEP)
        answer = self.context.ask(self.context.tool("uv"), "cache", "dir", _NO_PROJECT, *given)
        return self.context.cwd / answer if answer else None

    def launcher_folders(self, cache: Path) -> Iterator[LauncherFolder]:
        info = canonical_name(self.request.name).replace("-", "_")
        for root in sorted({link.resolve() for link in cache.glob("environments-v*/*/*") if link.is_dir()}):
            for site in python.sites(root):
                for own in _infos(site, info):
                    prefix = f"{site.relative_to(root).as_posix()}/"
                    tops = {
                        path.removeprefix(prefix).partition("/")[0]
                        for path in _recorded(root, own)
                        if path.startswith(prefix)
                    }
                    yield LauncherFolder(
                        str(root), root, [prefix + top for top in sorted(tops)], _unrecorded(root, site)
                    )

    def prepare_launcher(self, *, run_scripts: bool) -> Path:
        launch = self.context.launch
        given = [name if value is None else f"{name}={value}" for name, value in launch.runner_options]
        options = [*given, *([] if self.named_program else [f"--from={launch.entry}"])]
        options += [] if run_scripts or "--no-build" in given else ["--no-build"]
        words = ["tool", "run", *options, "python", "-ISc", "import sys; print(sys.executable)"]
        uv = tools.required(self.context, "uv")
        answer = tools.run(self.context, uv, words, doing="preparing uvx's folder", seconds=tools.INSTALL_SECONDS)[0]
        return Path(answer.strip()).parents[1].resolve()

    def through_launcher(self, version: str, integrity: str) -> tuple[Words, str]:
        return self.context.launch.running(f"{self.request.name}{self.request.extras}=={version}"), integrity

    # Running uv

    def _uv(self, *words: str, doing: str, stdin: str = "", seconds: float = tools.LOCK_SECONDS) -> tuple[str, str]:
        arguments = (_NO_PROJECT, "--color=never", "--no-progress", *self._options(_EVERY_STEP), *words)
        uv, env = tools.required(self.context, "uv"), {"UV_HTTP_RETRIES": "1"}
        return tools.run(self.context, uv, arguments, doing=doing, stdin=stdin, env=env, seconds=seconds)

    def _options(self, *groups: list[str]) -> list[str]:
        """The launcher's options that are in one of these groups."""
        given = (each for each in self.context.launch.runner_options if any(each[0] in group for group in groups))
        return [name if value is None else f"{name}={value}" for name, value in given]


def _building(packages: list[str]) -> list[str]:
    """The options that allow a build of these packages, and of no other."""
    return [_ONLY_WHEELS, *(f"--no-binary={package}" for package in packages)]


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
