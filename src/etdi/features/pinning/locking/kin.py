"""Locks and installs a package with npm, in place of `pnpm dlx`, `yarn dlx` and `bunx`.

These do not read npm's configuration as npm does. So npm is kept from its own, and is given the launcher's.
"""

import os
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from etdi.core.errors import ServerError
from etdi.features.pinning.commands import Words
from etdi.features.pinning.locking.installer import Lock, NoRelease
from etdi.features.pinning.locking.npm import Npm

if TYPE_CHECKING:
    from etdi.features.pinning.locking.kin_settings import KinSettings

_KNOWN_OPTIONS = (
    *("-p", "--package", "--registry", "--minimum-release-age", "--ignore-scripts"),
    *("-y", "--yes", "-q", "--quiet", "-s", "--silent", "--verbose", "--reporter", "--loglevel"),
)
_NO_FILES = ("--userconfig=no-user-npmrc", "--globalconfig=no-global-npmrc")  # npm's folder has no such files


class NpmKin(Npm):
    """Stands in for a launcher of npm packages other than npx."""

    @cached_property
    def _launcher_settings(self) -> "KinSettings":
        from etdi.features.pinning.locking import kin_settings  # starting a copy needs none of this

        return kin_settings.read(self.context)

    @property
    def unknown_option(self) -> str | None:
        unknown = [name for name, _ in self.context.launch.runner_options if name not in _KNOWN_OPTIONS]
        if not (self.context.tool("npm") and self.context.which("node")):
            unknown.append("npm")
        return unknown[0] if unknown else self._launcher_settings.unhonoured

    def lock(self, version: str = "", *, before: datetime | None = None, may_build: bool = False) -> Lock:
        if unknown := self.unknown_option:
            raise ServerError("its package cannot be locked, as etdi cannot honour its launcher's settings", unknown)
        settings = self._launcher_settings
        if before or not settings.cooldown:
            return super().lock(version, before=before)
        cutoff = f"--before={(datetime.now(UTC) - settings.cooldown).isoformat()}"
        try:
            return self._lock(version, cutoff)
        except NoRelease:
            if settings.is_strict:
                raise
        try:
            return self._lock(version, cutoff, f"--min-release-age-exclude={self.request.name}")
        except NoRelease:  # a dependency is young too, or this npm cannot exempt one package
            return self._lock(version)

    def _spec(self, version: str) -> str:
        """Name the tag, as npm would otherwise pass over a `latest` that is deprecated or needs another Node."""
        return super()._spec(version) if version or self.request.range else f"{self.request.name}@latest"

    def command(self, folder: Path) -> tuple[Words, dict[str, str]]:
        words, env = super().command(folder)
        if self.context.launch.launcher in ("bun", "bunx") and (bun := self.context.tool("bun")):
            # The program may ask for it by `#!/usr/bin/env bun`.
            env["PATH"] += os.pathsep + str(bun.parent)
        return words, env

    def cache(self) -> Path | None:
        return None

    def prepare_launcher(self, *, run_scripts: bool) -> Path:
        raise ServerError(f"etdi does not know where {self.context.launch.launcher} keeps its packages")

    @cached_property
    def _settings(self) -> list[str]:
        return self._launcher_settings.lines

    def _options(self) -> list[str]:
        shared = (option for option in super()._options() if option.startswith(("--registry=", "--ignore-scripts")))
        return [*_NO_FILES, *shared]

    def _variables(self) -> dict[str, str]:
        """Leave out npm's own settings, but for those that choose no release."""
        kept = ("npm_config_cache", "npm_config_fetch_", "npm_config_//")
        return {
            name: value
            for name, value in super()._variables().items()
            if not name.lower().startswith("npm_config_") or name.lower().startswith(kept)
        }
