"""Locks a package with all its dependencies, and installs from the lock.

etdi resolves nothing by itself. It runs the ecosystem's own tool with the launcher's options, so the user's registries,
logins, constraints and cooldowns apply, and the same release is chosen as the launcher would choose.

- `installer.py` has the interface, and `npm.py` and `uv.py` implement it. `tools.py` runs their programs.
- `locks.py` keeps locks in the store. A pin names its lock by digest.
- `updates.py` decides whether there is a newer lock to offer.
"""

from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.locking.installer import Installer
from etdi.features.pinning.locking.npm import Npm
from etdi.features.pinning.locking.uv import Uv
from etdi.features.pinning.packages import PackageRequest


def installer_for(context: CommandContext, request: PackageRequest) -> Installer:
    """Return the installer that stands in for a command's launcher."""
    return Npm(context, request) if context.launch.kind == "npm" else Uv(context, request)
