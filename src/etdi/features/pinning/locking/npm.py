"""Locks and installs a package with npm, in place of `npx` and its kin.

npm always runs in a folder of etdi's own. The open project therefore adds no package and no option. Of its `.npmrc`,
only the settings that choose a registry or a release are taken over.
"""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.features.pinning.commands import Words
from etdi.features.pinning.locking import tools
from etdi.features.pinning.locking.installer import (
    Installer,
    LauncherFolder,
    Lock,
    NeedsScripts,
    NoRelease,
    PublishedRelease,
)
from etdi.features.pinning.packages import npm_programs

# The settings that say where releases come from, and which are chosen.
_SETTING = re.compile(
    r"(@[^:]+:)?registry|//.+:\w+|_auth\w*|before|min-release-age[\w-]*|tag|(https-)?proxy|noproxy|strict-ssl|ca|cafile"
)
_PATH_SETTINGS = ("cache", "userconfig", "globalconfig", "cafile")
_RESOLVING = ("offline", "prefer-offline", "prefer-online", "legacy-peer-deps", "force", "ignore-scripts")
_WITHOUT_EFFECT = ("y", "yes", "q", "quiet", "s", "silent", "loglevel", "p", "package", "node-options", "no-audit")
_ALWAYS = (
    *("--no-audit", "--no-fund", "--no-update-notifier", "--no-workspaces", "--global=false", "--dry-run=false"),
    *("--package-lock", "--bin-links", "--loglevel=warn"),
    *("--fetch-retries=1", "--fetch-retry-mintimeout=1000", "--fetch-timeout=30000"),  # npm would wait 15 minutes
)
_LOCKING = (
    "--package-lock-only",
    "--save",
    "--save-exact",
    "--omit-lockfile-registry-resolved",
    "--lockfile-version=3",
)
_PACKAGES = "node_modules/"


class Npm(Installer):
    @property
    def unknown_option(self) -> str | None:
        known = (*_PATH_SETTINGS, *_RESOLVING, *_WITHOUT_EFFECT)
        names = (name for name, _ in self.context.launch.runner_options)
        return next(
            (name for name in names if not _SETTING.fullmatch(key := name.lstrip("-")) and key not in known), None
        )

    # Locking

    def lock(self, version: str = "", *, before: datetime | None = None, may_build: bool = False) -> Lock:
        with self._scratch() as folder:
            cutoff = [f"--before={before.isoformat()}"] if before else []
            options = (*_LOCKING, "--ignore-scripts", "--prefer-online", *cutoff)
            self._npm(folder, "install", *options, self._spec(version), doing="locking its package")
            try:
                return self._read_lock((folder / "package-lock.json").read_text(encoding="utf-8"))
            except (OSError, ValueError, LookupError, TypeError):
                raise ServerError("locking its package failed, as npm wrote no lock that etdi can read") from None

    def _spec(self, version: str) -> str:
        wanted = version or self.request.range
        return f"{self.request.name}@{wanted}" if wanted else self.request.name

    def _read_lock(self, text: str) -> Lock:
        entries: dict[str, Object] = json.loads(text)["packages"]
        own = entries[_PACKAGES + self.request.name]
        versions: dict[str, set[str]] = {}
        scripts, unhashed = set(), set()
        for place, entry in entries.items():
            if _PACKAGES not in place or entry.get("link") or not _is_for_this_system(entry):
                continue
            name, version = _name_of(place, entry), str(entry.get("version", ""))
            if entry is not own:
                versions.setdefault(name, set()).add(version)
            if entry.get("hasInstallScript") or _is_from_git(entry):
                scripts.add(f"{name}@{version}")
            if not (entry.get("integrity") or entry.get("inBundle") or _is_from_git(entry)):
                unhashed.add(f"{name}@{version}")
        dependencies = {name: " ".join(sorted(versions[name])) for name in sorted(versions)}
        integrity = str(own.get("integrity", ""))
        return Lock(self.fingerprint, text, own["version"], integrity, dependencies, sorted(scripts), sorted(unhashed))

    def release(self, version: str = "") -> PublishedRelease:
        fields = ("name", "version", "dist", "deprecated", "time")
        with self._scratch() as folder:
            answer = self._npm(folder, "view", "--json", self._spec(version), *fields, doing="asking its registry")
        if not answer.strip():
            raise NoRelease("the registry has no release that fits")
        try:
            found = json.loads(answer)
            found = max(found, key=lambda each: self.sort_key(each["version"])) if isinstance(found, list) else found
            time, deprecated = found.get("time", {}).get(found["version"]), found.get("deprecated")
            return PublishedRelease(
                found["version"],
                str(found["dist"].get("integrity", "")),
                datetime.fromisoformat(time).astimezone(UTC) if time else None,
                str(deprecated) if deprecated else None,
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServerError("the registry's answer cannot be read") from None

    def sort_key(self, version: str) -> Any:
        import semver

        return semver.Version.parse(version)

    # Private copies

    def install(self, lock: Lock, folder: Path, scripts: Collection[str]) -> None:
        entries: dict[str, Object] = json.loads(lock.text)["packages"]
        # npm prepares a package from Git by running its code, and some versions do so even if told not to.
        from_git = {
            f"{_name_of(at, each)}@{each.get('version', '')}" for at, each in entries.items() if _is_from_git(each)
        }
        if unaccepted := from_git.intersection(lock.scripts).difference(scripts):
            raise NeedsScripts(unaccepted)
        (folder / "package-lock.json").write_text(lock.text, encoding="utf-8")
        with self._project(folder, entries[""]):
            slow = partial(self._npm, folder, seconds=tools.INSTALL_SECONDS)
            try:
                slow("ci", "--ignore-scripts", "--prefer-offline", doing="installing its package")
            except NoRelease:  # npm's cached list of versions is older than the lock
                slow("ci", "--ignore-scripts", "--prefer-online", doing="installing its package")
            if scripts:
                slow("rebuild", "--", *scripts, doing="running its install scripts")

    def command(self, folder: Path) -> tuple[Words, dict[str, str]]:
        name = self.named_program or default_program(folder / _PACKAGES / self.request.name, self.request.name)[0]
        words, env = self._starting(folder / _PACKAGES / ".bin", name)
        options = self.context.launch.option("--node-options")
        return words, env | ({"NODE_OPTIONS": options} if options else {})

    # The launcher's own folders

    def cache(self) -> Path | None:
        answer = self.context.ask(self.context.tool("npm"), "config", "get", "cache", *self._options())
        return Path(answer, "_npx") if answer else None

    def launcher_folders(self, cache: Path) -> Iterator[LauncherFolder]:
        own = _PACKAGES + self.request.name
        for root in sorted(cache.glob("*")):
            # npm links a package's programs once it has unpacked every file, so a file that is newer was written later.
            with suppress(OSError, ValueError):
                links = (root / _PACKAGES / ".bin" / name for name in npm_programs(root / own))
                installed = max(_changed(link.lstat()) for link in links)
                yield LauncherFolder(f"{root} {installed}", root, [own], partial(_is_later, installed))

    def prepare_launcher(self, *, run_scripts: bool) -> Path:
        spec, cache = self.context.launch.entry, self.cache()
        if cache is None:
            raise ServerError("npm does not say where its cache is")
        options = (
            "--yes",
            f"--package={spec}",
            *([] if run_scripts else ["--ignore-scripts"]),
            f"--cache={cache.parent}",
        )
        with self._scratch() as folder:
            self._npm(folder, "exec", *options, "--", "node", "--version", doing="preparing npx's folder")
        return cache / _npx_name(spec)

    def through_launcher(self, version: str, integrity: str) -> tuple[Words, str]:
        launch, spec = self.context.launch, self._spec(version)
        if launch.launcher not in ("npx", "npm") or not integrity.startswith("sha512-"):
            return launch.running(spec), integrity
        with suppress(OSError, ValueError, LookupError, TypeError):
            lock = json.loads((self._usual_cache() / _npx_name(spec) / "package-lock.json").read_bytes())
            installed = lock["packages"][_PACKAGES + self.request.name]["integrity"]
            return launch.running(spec, "--prefer-offline"), str(installed)
        with suppress(ServerError):  # npx is about to download it
            integrity = self.release(version).integrity or integrity
        return launch.running(spec), integrity

    def _usual_cache(self) -> Path:
        """The folder that `cache` returns unless an `.npmrc` moves it. No program has to be started for this."""
        env = {name.lower(): value for name, value in self.context.env.items()}
        usual = Path(env["localappdata"], "npm-cache") if os.name == "nt" else Path(env.get("home", "~"), ".npm")
        return (
            self.context.cwd / (self.context.launch.option("--cache") or env.get("npm_config_cache") or usual) / "_npx"
        )

    # Running npm

    def _npm(self, folder: Path, verb: str, *arguments: str, doing: str, seconds: float = tools.LOCK_SECONDS) -> str:
        options = self._options()
        if any(argument.startswith("--before=") for argument in arguments):  # npm refuses to be given both
            options = [option for option in options if not option.startswith("--min-release-age=")]
        words = (verb, *_ALWAYS, *options, *arguments)
        npm = tools.required(self.context, "npm")
        return tools.run(self.context, npm, words, doing=doing, cwd=folder, seconds=seconds)[0]

    def _options(self) -> list[str]:
        """The launcher's options that npm needs too. A path is made absolute, as npm runs in another folder."""
        options = []
        for name, value in self.context.launch.runner_options:
            if name.lstrip("-") in _PATH_SETTINGS and value and not value.startswith("~"):
                value = str(self.context.cwd / value)
            if name.lstrip("-") not in _WITHOUT_EFFECT:
                options.append(name if value is None else f"{name}={value}")
        return options

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        try:
            with tempfile.TemporaryDirectory(prefix="etdi-") as name, self._project(Path(name), {}):
                yield Path(name)
        except OSError as error:
            raise ServerError(f"npm cannot be given a temporary folder: {error.strerror}") from None

    @contextmanager
    def _project(self, folder: Path, manifest: Object) -> Iterator[None]:
        """Make `folder` a project for npm. Its settings may hold a login, so they are there only meanwhile."""
        (folder / "package.json").write_text(json.dumps({"name": "server", **manifest}), encoding="utf-8")
        try:
            (folder / ".npmrc").write_text("\n".join(self._project_settings()), encoding="utf-8")
            yield
        finally:
            (folder / ".npmrc").unlink(missing_ok=True)

    def _project_settings(self) -> list[str]:
        """The lines of the open project's `.npmrc` that choose a registry or a release."""
        cwd = self.context.cwd
        projects = (at for at in (cwd, *cwd.parents) if (at / "package.json").exists() or (at / _PACKAGES).exists())
        try:
            lines = (next(projects, cwd) / ".npmrc").read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except FileNotFoundError:
            return []
        return [line for line in lines if "=" in line and _SETTING.fullmatch(line.partition("=")[0].strip())]


def default_program(package: Path, name: str) -> tuple[str, str]:
    """Return the name and path of the program that npx would choose: the only one, or the one named as the package."""
    programs = npm_programs(package)
    chosen = next(iter(programs)) if len({*programs.values()}) == 1 else name.rpartition("/")[2]
    if chosen not in programs:
        raise ServerError("the server's package does not say which of its programs to start")
    return chosen, programs[chosen]


def _name_of(place: str, entry: Object) -> str:
    """The name of a lock's entry. It states one only if it is installed under an alias."""
    return str(entry.get("name") or place.rpartition(_PACKAGES)[2])


def _is_from_git(entry: Object) -> bool:
    return str(entry.get("resolved", "")).startswith("git")


def _is_for_this_system(entry: Object) -> bool:
    """A lock lists the optional packages of every system, and npm installs only those of this one."""
    systems = entry.get("os") or [sys.platform]
    return not entry.get("optional") or sys.platform in systems or any(str(each)[:1] == "!" for each in systems)


def _npx_name(spec: str) -> str:
    """The name of the folder in which npx keeps `spec`, as libnpmexec makes it."""
    return hashlib.sha512(spec.encode()).hexdigest()[:16]


def _changed(stat: os.stat_result) -> int:
    return max(stat.st_mtime_ns, stat.st_ctime_ns)


def _is_later(installed: int, _path: str, stat: os.stat_result) -> bool:
    return _changed(stat) > installed
