"""Starts the `etdi` command, and keeps a server's modules from being imported in place of etdi's own.

A host gives etdi the variables and the current folder that the user meant for the server. `etdi protect` renames the
dangerous variables (see `core/variables.py`), but an entry may be older than that, or written by hand. So the import
path is cleaned first. Until then, only modules that Python has built in or has loaded already may be imported.
"""

# ruff: noqa: PTH120

import gc
import os
import site
import sys


def main() -> None:
    _clean_import_path()
    gc.disable()  # until the command has been imported, which makes many objects and no garbage
    from etdi.ui import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # or Python would search all its objects for cycles once more, only to exit


def _clean_import_path() -> None:
    """Take the folders that came from the environment off `sys.path`, and forget what was imported from them."""
    foreign = _folders_from_environment() - _folders_of_installation()
    if not foreign:
        return
    sys.path[:] = [folder for folder in sys.path if os.path.realpath(folder) not in foreign]
    for name, module in list(sys.modules.items()):  # a `sitecustomize` there has run already, with its own imports
        spec = getattr(module, "__spec__", None)
        if spec and spec.has_location and _imported_from(spec.name, spec.origin) in foreign:
            del sys.modules[name]


def _folders_from_environment() -> set[str]:
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if os.environ.get("PYTHONUSERBASE"):
        folders.append(site.getusersitepackages())
    if __name__ == "__main__" and not sys.flags.safe_path:  # `python -m` puts the current folder first
        folders.append(sys.path[0])
    return {os.path.realpath(folder) for folder in folders}


def _folders_of_installation() -> set[str]:
    """Return the folders of etdi, its libraries and Python itself, which stay even if a variable names them too."""
    own, standard = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(os.__file__)
    return {os.path.realpath(folder) for folder in (own, standard, *site.getsitepackages())}


def _imported_from(name: str, file: str) -> str:
    """Return the folder on `sys.path` in which the module `name` was found."""
    depth = name.count(".") + (2 if file.endswith(f"{os.sep}__init__.py") else 1)
    for _ in range(depth):
        file = os.path.dirname(file)
    return os.path.realpath(file)


if __name__ == "__main__":
    main()
