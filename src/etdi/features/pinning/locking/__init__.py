"""Locks a package with all its dependencies, and installs from the lock.

etdi resolves nothing by itself. It runs the ecosystem's own tool with the launcher's options, so the user's registries,
logins, constraints and cooldowns apply, and the same release is chosen as the launcher would choose.

- `installer.py` has the interface. Begin there. `tools.py` runs the package managers.
- `npm.py` stands in for npx, with `npmrc.py` and `npm_lock.py` for npm's files.
- `kin.py` stands in for pnpm, Yarn and Bun, whose settings `kin_settings.py` translates for npm.
- `uv.py` stands in for uvx, with `uv_config.py`, `uv_folders.py` and `env_files.py`.
- `pipx.py` stands in for pipx, by way of uv or `pip.py`. `requirements.py` has what these three share.
- `locks.py` keeps locks in the store. A pin names its lock by digest.
- `updates.py` decides whether there is a newer lock to offer.
"""

from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.locking.installer import Installer
from etdi.features.pinning.locking.kin import NpmKin
from etdi.features.pinning.locking.npm import Npm
from etdi.features.pinning.locking.pipx import Pipx
from etdi.features.pinning.locking.uv import Uv
from etdi.features.pinning.packages import PackageRequest


def installer_for(context: CommandContext, request: PackageRequest) -> Installer:
    """Return the installer that stands in for a command's launcher."""
    if context.launch.kind == "npm":
        return Npm(context, request) if context.launch.launcher in ("npx", "npm") else NpmKin(context, request)
    return Pipx(context, request) if context.launch.launcher == "pipx" else Uv(context, request)
