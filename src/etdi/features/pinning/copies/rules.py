"""Tells a server's data from code, among the files that have appeared in an installed package. It does no I/O."""

import re
from collections.abc import Container

from etdi.features.pinning.rules import CODE

_LOADED = (*CODE, ".pth", "._pth", ".egg-link", "/package.json", "/pyvenv.cfg")
# Programs are found by their names in these folders, plugins in the metadata, and Node takes any file for a module.
_LOADING_FOLDER = re.compile(
    r"^(bin|Scripts)/|(^|/)(\.bin|__pycache__|[^/]+\.(dist|egg)-info)/|(^|/)node_modules/(@[^/]+/)?[^/.]+$"
    r"|(^|/)node_modules/\.package-lock\.json$"
)
_PYTHON_FOLDER = re.compile(r"^lib/(python|pypy)[^/]*/")
BESIDE = ".from-etdi"  # ends the name of a file that was put beside one that it must not overwrite


def is_data(path: str, neighbours: Container[str], *, is_executable: bool = False) -> bool:
    """Whether no runtime would load a regular file at this path by itself. `neighbours` are the tree's other paths."""
    if is_executable or f"/{path}".lower().endswith(_LOADED) or _LOADING_FOLDER.search(path):
        return False
    return f"{path}.js" not in neighbours  # Node loads a file `x` in place of `x.js`


def is_bytecode(path: str) -> bool:
    """Whether Python wrote the file as a cache, so that deleting it loses nothing."""
    return path.endswith(".pyc") and "/__pycache__/" in path


def portable(path: str) -> str:
    """The path by which a data file is known in every copy. It leaves out Python's version."""
    return _PYTHON_FOLDER.sub("lib/python/", path)
