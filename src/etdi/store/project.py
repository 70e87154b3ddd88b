"""The host's project folder, from which a permission such as `fs:read:./docs` starts."""

import os
from pathlib import Path


def is_project(folder: Path) -> bool:
    """Whether a folder can be a project. A host that has none open starts its servers in the user's home, or in `/`."""
    folder = Path(os.path.realpath(folder))
    return folder != folder.parent and not Path.home().resolve().is_relative_to(folder)


def path_in(project: Path, relative: str) -> Path:
    """Return the path that a relative permission names. Raises `ValueError`, whose message says what is wrong."""
    if not is_project(project):
        raise ValueError("needs a project folder, and the server was started in the user's home or above it")
    project = Path(os.path.realpath(project))
    # Whoever wrote the project could have made `docs` a link to any of the user's files.
    if not Path(os.path.realpath(project / relative)).is_relative_to(project):
        raise ValueError("leads out of the project folder by a symbolic link")
    return project / relative
