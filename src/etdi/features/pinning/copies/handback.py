"""Returns a server's data to its launcher's folder, when its host is to start it without etdi again."""

from pathlib import Path

from msgspec import Struct

from etdi.core.errors import ServerError
from etdi.features.pinning.copies import folder, manifest
from etdi.features.pinning.locking.installer import Installer
from etdi.store.home import Home


class HandedBack(Struct, frozen=True):
    """Where a server's data has gone."""

    folder: Path
    beside: list[Path]  # written beside a file of the launcher's that differs, and was left as it is
    is_running: bool  # a host still runs the server through etdi, so it may write more


def hand_back(home: Home, installer: Installer, *, run_scripts: bool) -> HandedBack | None:
    """Copy the package's data to where the launcher will look for it. Returns None if it has no data.

    The data stays in etdi's home too. Raises `ServerError`, which says where.
    """
    path = folder.path_of(home, installer.context.launch.kind, installer.request.name)
    if not path.exists() and not _has_launcher_data(installer):
        return None
    try:
        with folder.opened(path) as package:
            package.learn_cache(installer.cache())
            package.collect(installer, is_thorough=True)
        if not manifest.scan(path / "data"):
            return None
        # The launcher empties the package's folder when it moves to a new version, so let it do that first.
        root = installer.prepare_launcher(run_scripts=run_scripts)
        with folder.opened(path) as package:
            package.collect(installer, is_thorough=True)
            target = next((each for each in package.launcher_folders(installer) if each.root == root), None)
            if target is None:
                raise ServerError("the launcher's folder was not found")
            beside = package.data.deliver(folder.launcher_place(target, is_thorough=True), is_launchers=True)
            return HandedBack(root, beside, any(copy.is_in_use for copy in package.copies))
    except (OSError, ServerError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ServerError(f"its data was not handed back ({cause}). It is in {path / 'data'}") from None


def _has_launcher_data(installer: Installer) -> bool:
    """Whether the launcher's own folders hold data, as they do for a pin without a lock."""
    folders = installer.launcher_folders(cache) if (cache := installer.cache()) else ()
    return any(folder.launcher_place(each, is_thorough=False).files for each in folders)
