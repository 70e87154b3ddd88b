"""The sandbox in which code that nobody has accepted is started, only to list its definitions.

It has no network, and whatever it writes vanishes when it ends. So it can be shown what it would read at a real start,
which it needs to give the same definitions: its variables, and the paths that they and its arguments name.
"""

# os.path's functions never raise, whatever an argument holds.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113

import os
from pathlib import Path

from msgspec.structs import replace

from etdi.core.errors import UsageError
from etdi.features.pinning.commands import LOADERS
from etdi.features.pinning.launch import PinnedPlan
from etdi.features.sandbox import engines, paths
from etdi.features.sandbox.grants import Grants
from etdi.features.sandbox.layout import TEMPORARY, within
from etdi.features.sandbox.link import Sandbox
from etdi.features.sandbox.program import Program
from etdi.store.home import Home

_IDENTITY = ("/etc/passwd", "/etc/group", "/etc/hostname")
_COPIED_BYTES = 32 << 20  # a larger file is shown read-only, as copies are kept in memory


def sandbox_for_listing(home: Home, plan: PinnedPlan) -> Sandbox:
    """Work out the sandbox for a server that has none configured. Raises `UsageError` if it cannot be confined."""
    assert plan.context and plan.found
    if not engines.can_confine():
        raise UsageError("the server cannot be listed in a sandbox, as bubblewrap does not work here")
    if plan.found.pin.unpinned:
        raise UsageError("the server cannot be listed in a sandbox, as etdi does not know which code it needs")
    return disposable(home, plan, named_paths(home, plan))


def disposable(home: Home, plan: PinnedPlan, wanted: list[Path]) -> Sandbox:
    """Work out a sandbox with no network that shows the `wanted` paths, and in which every write vanishes."""
    assert plan.context and plan.found
    context, program = plan.context, Program.of(home, plan)
    named = [path for path in wanted if not paths.is_never_granted(home, Path(os.path.realpath(path)))]
    # A pipe or a socket would be a way out.
    named = [path for path in named if os.path.isdir(path) or os.path.isfile(path) or not os.path.lexists(path)]
    layout = paths.lay_out(home, Grants.of(()), [*program.needed, *named, *map(Path, _IDENTITY)], context.cwd)
    own = {path.resolve() for path in (*named, *filter(None, [plan.copy])) if os.path.exists(path)}
    shown = layout.code | ({plan.copy.resolve()} if plan.copy else set())
    code_root = [plan.found.code.root.resolve()] if plan.found.code else []
    folders = {Path(context.env.get("HOME", "/")), *(path.parent for path in named)}
    layout = replace(
        layout,
        code=shown,
        overlaid=frozenset(path for path in shown & {*own, *code_root} if path.is_dir() and engines.can_overlay(path)),
        copied=frozenset(path for path in shown & own if path.is_file() and path.stat().st_size <= _COPIED_BYTES),
        empty=frozenset(path.resolve() for path in folders if os.path.isdir(path) and not within(path, shown)),
        is_disposable=True,
    )
    env = program.env | context.env | {"TMPDIR": str(TEMPORARY)}
    return Sandbox(program, env, layout, Grants.of(()), channel=False)


def named_paths(home: Home, plan: PinnedPlan) -> list[Path]:
    """Return the paths that the server's arguments and variables may name, whether they exist or not."""
    assert plan.context
    context, launch = plan.context, plan.context.launch
    own = {*home.config().server(plan.name).env, *plan.target.env, *launch.env, *LOADERS} - {"PATH", "HOME"}
    words = [word.partition("=")[2] if word.startswith("-") else word for word in launch.words[launch.rest :]]
    for name, value in context.env.items():
        # Of the variables that it only inherits, many name folders that are none of its business.
        if name in own or (value.startswith("/") and os.path.isfile(value)):
            words += value.split(os.pathsep)
    return [Path(os.path.normpath(context.folder / os.path.expanduser(word))) for word in words if word]
