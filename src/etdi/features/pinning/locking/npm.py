"""Locks and installs a package with npm, in place of `npx` and its kin.

npm always runs in a folder of etdi's own. The open project therefore adds no package and no option. Of its `.npmrc`,
only the settings that choose a registry or a release are taken over.
"""

import hashlib
import json
import os
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from etdi.core.errors import ServerError
from etdi.core.jsontext import Object
from etdi.features.pinning.commands import Words
from etdi.features.pinning.locking import npm_lock, npmrc, tools
from etdi.features.pinning.locking.installer import (
    Installer,
    LauncherFolder,
    Lock,
    NeedsScripts,
    NoRelease,
    PublishedRelease,
    checked_version,
)
from etdi.features.pinning.locking.npm_lock import PACKAGES
from etdi.features.pinning.packages import npm_programs

_PATH_SETTINGS = ("cache", "userconfig", "globalconfig", "cafile")
_RESOLVING = ("offline", "prefer-offline", "prefer-online", "force", "ignore-scripts")
_WITHOUT_EFFECT = (
    *("y", "yes", "q", "quiet", "s", "silent", "loglevel", "p", "package", "node-options"),
    *("no-audit", "no-fund", "no-update-notifier", "no-progress"),
)
_ALWAYS = (
    *("--no-audit", "--no-fund", "--no-update-notifier", "--no-workspaces", "--global=false", "--location=project"),
    *("--dry-run=false", "--package-lock", "--bin-links", "--loglevel=warn", "--color=false"),
)
_LOCKING = (
    *("--package-lock-only", "--save", "--save-exact", "--omit-lockfile-registry-resolved", "--lockfile-version=3"),
    "--prefer-online",
)
# npm 10 runs the `prepare` script of a package from Git even if told to ignore scripts. It cannot without a shell.
_NO_SCRIPTS = ("--ignore-scripts", f"--script-shell={os.devnull}")
_DEFAULTS = {
    "npm_config_fetch_retries": "1",  # npm would wait for 15 minutes
    "npm_config_fetch_retry_mintimeout": "1000",
    "npm_config_fetch_timeout": str(tools.SILENCE_SECONDS * 1000),
    "npm_config_git": "git",  # or the .npmrc in a package from Git could name a program of its own
}


class Npm(Installer):
    @property
    def unknown_option(self) -> str | None:
        known = (*_PATH_SETTINGS, *_RESOLVING, *_WITHOUT_EFFECT)
        names = (name for name, _ in self.context.launch.runner_options)
        return next(
            (name for name in names if not npmrc.SETTING.fullmatch(key := name.lstrip("-")) and key not in known), None
        )

    # Locking

    def lock(self, version: str = "", *, before: datetime | None = None, may_build: bool = False) -> Lock:
        return self._lock(version, *([f"--before={before.isoformat()}"] if before else []))

    def _lock(self, version: str, *options: str) -> Lock:
        with self._scratch() as folder:
            words = (*_LOCKING, *_NO_SCRIPTS, *options, "--", self._spec(version))
            self._npm(folder, "install", *words, doing="locking its package")
            try:
                text = (folder / "package-lock.json").read_text(encoding="utf-8")
                return npm_lock.read(text, self.request.name, self.fingerprint)
            except (OSError, ValueError, LookupError, TypeError):
                raise ServerError("locking its package failed, as npm wrote no lock that etdi can read") from None

    def _spec(self, version: str) -> str:
        wanted = checked_version(version) if version else self.request.range
        return f"{self.request.name}@{wanted}" if wanted else self.request.name

    def release(self, version: str = "") -> PublishedRelease:
        words = ("--json", "--", self._spec(version), "name", "version", "dist", "dist-tags", "deprecated", "time")
        with self._scratch() as folder:
            answer = self._npm(folder, "view", *words, doing="asking its registry")
        if not answer.strip():
            raise NoRelease("the registry has no release that fits")
        try:
            found = json.loads(answer)
            found = max(found, key=self._preference) if isinstance(found, list) else found
            time, deprecated = found.get("time", {}).get(found["version"]), found.get("deprecated")
            return PublishedRelease(
                checked_version(found["version"]),
                str(found["dist"].get("integrity", "")),
                datetime.fromisoformat(time).astimezone(UTC) if time else None,
                str(deprecated) if deprecated else None,
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ServerError("the registry's answer cannot be read") from None

    def _preference(self, release: Object) -> tuple[bool, bool, Any]:
        """Rank the releases in a range as npm does: one that is not deprecated, then `latest`, then the highest."""
        is_latest = release["version"] == release.get("dist-tags", {}).get("latest")
        return not release.get("deprecated"), is_latest, self.sort_key(release["version"])

    def sort_key(self, version: str) -> Any:
        import semver

        return semver.Version.parse(version)

    # Private copies

    def install(self, lock: Lock, folder: Path, scripts: Collection[str]) -> None:
        scripted = [package for package in npm_lock.packages(lock.text) if package.has_script]
        # npm builds a package from Git while it unpacks the tree, and can then run only all scripts or none.
        has_git = any(package.is_from_git for package in scripted)
        if has_git and (unaccepted := {package.label for package in scripted}.difference(scripts)):
            raise NeedsScripts(unaccepted)
        (folder / "package-lock.json").write_text(lock.text, encoding="utf-8")
        with self._project(folder, json.loads(lock.text)["packages"][""]):
            slow = partial(self._npm, folder, seconds=tools.INSTALL_SECONDS)
            unpack = partial(slow, "ci", *([] if has_git else _NO_SCRIPTS), doing="installing its package")
            try:
                unpack("--prefer-offline")
            except NoRelease:  # npm's cached list of versions is older than the lock, or the cooldown has grown since
                unpack("--prefer-offline=false", "--prefer-online", f"--before={datetime.now(UTC).isoformat()}")
            # A script is chosen by its folder, as a name would also match another package with that alias.
            places = [f"./{package.place}" for package in scripted if package.label in scripts]
            if places and not has_git:
                slow("rebuild", "--", *places, doing="running its install scripts")

    def command(self, folder: Path) -> tuple[Words, dict[str, str]]:
        name = self.named_program or default_program(folder / PACKAGES / self.request.name, self.request.name)[0]
        words, env = self._starting(folder / PACKAGES / ".bin", name)
        options = self.context.launch.option("--node-options")
        return words, env | ({"NODE_OPTIONS": options} if options else {})

    # The launcher's own folders

    def cache(self) -> Path | None:
        answer = self.context.ask(self.context.tool("npm"), "config", "get", "cache", *self._options())
        return Path(answer, "_npx") if answer else None

    def launcher_folders(self, cache: Path) -> Iterator[LauncherFolder]:
        own = PACKAGES + self.request.name
        for root in sorted(cache.glob("*")):
            # npm links a package's programs once it has unpacked every file, so a file that is newer was written later.
            with suppress(OSError, ValueError):
                programs = npm_programs(root / own)
                installed = max(_changed((root / PACKAGES / ".bin" / name).lstat()) for name in programs)
                paths = {posixpath.normpath(f"{own}/{path}") for path in programs.values()}
                yield LauncherFolder(f"{root} {installed}", root, [own], partial(_is_later, installed, paths))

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
            installed = lock["packages"][PACKAGES + self.request.name]["integrity"]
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
        npm, context = tools.required(self.context, "npm"), replace(self.context, env=self._variables())
        words = (verb, *_ALWAYS, *options, *arguments)
        return tools.run(context, npm, words, doing=doing, cwd=folder, env=_DEFAULTS, seconds=seconds)[0]

    def _variables(self) -> dict[str, str]:
        """The environment for npm. A path is made absolute, as npm runs in another folder."""
        env, paths = self.context.env, [f"npm_config_{name}" for name in _PATH_SETTINGS]
        return env | {name: npmrc.absolute(env[name], self.context.cwd) for name in env if name.lower() in paths}

    def _options(self) -> list[str]:
        """The launcher's options that npm needs too. A path is made absolute here too."""
        options = []
        for name, value in self.context.launch.runner_options:
            if name.lstrip("-") in _PATH_SETTINGS and value:
                value = npmrc.absolute(value, self.context.cwd)
            if name.lstrip("-") not in _WITHOUT_EFFECT:
                options.append(name if value is None else f"{name}={value}")
        return options

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tools.temporary_folder() as folder, self._project(folder, {}):
            yield folder

    @contextmanager
    def _project(self, folder: Path, manifest: Object) -> Iterator[None]:
        """Make `folder` a project for npm. Its settings may hold a login, so they are there only meanwhile."""
        (folder / "package.json").write_text(json.dumps({"name": "server", **manifest}), encoding="utf-8")
        try:
            (folder / ".npmrc").touch(0o600)
            (folder / ".npmrc").write_text("\n".join(self._settings), encoding="utf-8")
            yield
        finally:
            (folder / ".npmrc").unlink(missing_ok=True)

    @cached_property
    def _settings(self) -> list[str]:
        """The lines of the open project's `.npmrc` that choose a registry or a release."""
        project = npmrc.project_of(self.context.cwd)
        if any((above / "package.json").exists() for above in project.parents):  # a workspace has its root's settings
            project = Path(self.context.ask(self.context.tool("npm"), "prefix", "--no-update-notifier") or project)
        return [npmrc.anchored(line, self.context.cwd) for line in npmrc.lines(project / ".npmrc", npmrc.SETTING)]


def default_program(package: Path, name: str) -> tuple[str, str]:
    """Return the name and path of the program that npx would choose: the only one, or the one named as the package."""
    programs = npm_programs(package)
    chosen = next(iter(programs)) if len({*programs.values()}) == 1 else name.rpartition("/")[2]
    if chosen not in programs:
        raise ServerError("the server's package does not say which of its programs to start")
    return chosen, programs[chosen]


def _npx_name(spec: str) -> str:
    """The name of the folder in which npx keeps `spec`, as libnpmexec makes it."""
    return hashlib.sha512(spec.encode()).hexdigest()[:16]


def _changed(stat: os.stat_result) -> int:
    return max(stat.st_mtime_ns, stat.st_ctime_ns)


def _is_later(installed: int, programs: set[str], path: str, stat: os.stat_result) -> bool:
    """Whether a file was written after the install. npm itself makes the programs executable after linking them."""
    return _changed(stat) > installed and path not in programs
