"""Finding the variables that a server may want. No system call shows a read of one, so its code is searched."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from etdi.features.pinning import python, tree
from etdi.features.pinning.commands import LOADERS
from etdi.features.pinning.launch import PinnedPlan
from etdi.features.pinning.rules import CODE
from etdi.features.sandbox.plan import ALWAYS_PASSED

_FILES, _BYTES = 2000, 4 << 20
_READ = re.compile(rb"(?:env\.|(?:env|environ)\[|(?:getenv|environ\.get|env\.get|Getenv)\()\s*[\"']?([A-Z][A-Z0-9_]+)")
# The sandbox has values of its own for these, or they describe a session that it cannot reach.
_NOT_FOR_A_SANDBOX = re.compile(
    r"HOME|TE?MP(DIR)?|(OLD)?PWD|SHELL|TERM|DISPLAY|(ETDI|XDG|SSH|DBUS|WAYLAND)_\w+|(HTTPS?|ALL|NO)_PROXY",
    re.IGNORECASE,
)
_COMMON_WORDS = {"mcp", "server", "modelcontextprotocol", "python", "node", "npm", "pypi", "index", "main", "api"}


def own_words(plan: PinnedPlan) -> set[str]:
    """Return the words that tell this server's name, and its package's, from others."""
    assert plan.found
    package = plan.found.request.name if plan.found.request else plan.found.package.removeprefix("pkg:")
    return set(re.findall(r"[a-z][a-z0-9]{2,}", f"{plan.name} {package}".lower())) - _COMMON_WORDS


def mentioned(plan: PinnedPlan) -> set[str]:
    """Return the variables that are set, and that the server's own code reads or that start with its name."""
    assert plan.context
    names, words = set(), own_words(plan)
    for path in islice((path for path in _own_files(plan) if path.name.endswith(CODE) and path.is_file()), _FILES):
        with suppress(OSError), path.open("rb") as file:
            names |= {name.decode() for name in _READ.findall(file.read(_BYTES))}
    return grantable({name for name in plan.context.env if name in names or name.partition("_")[0].lower() in words})


def grantable(names: set[str]) -> set[str]:
    """Keep the variables for which a permission makes sense."""
    plain = {name for name in names if name.isascii() and name.isidentifier()}
    return {name for name in plain - LOADERS - {*ALWAYS_PASSED} if not _NOT_FOR_A_SANDBOX.fullmatch(name)}


def _own_files(plan: PinnedPlan) -> Iterator[Path]:
    """Yield the server's files, without those of its dependencies."""
    assert plan.found
    if plan.found.code:
        yield from sorted(plan.found.files or plan.found.code.files())
    elif plan.copy and plan.found.request:
        name = plan.found.request.name
        module = re.sub(r"[-.]", "_", name.lower())
        for folder in (plan.copy / "node_modules" / name, *(site / module for site in python.sites(plan.copy))):
            yield from tree.walk(folder) if folder.is_dir() else ()
