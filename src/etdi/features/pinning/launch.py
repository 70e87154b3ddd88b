"""Changes the plan for starting a local server, so that it runs the code that the user accepted."""

import os
import shutil
import sys
import sysconfig
import time
from datetime import datetime
from pathlib import Path

from msgspec.structs import asdict, replace

from etdi.core.definitions.baseline import Baseline, Source
from etdi.core.definitions.comparison import RunningServer
from etdi.core.errors import UsageError
from etdi.features.pinning import commands, python
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.pin import Found, find
from etdi.features.pinning.rules import CodePin, settle, to_report
from etdi.gate.launch import LaunchPlan
from etdi.store.home import Home

# A review starts a server several times. What the registry said is kept this long, so that it is asked only once.
_REVIEW_SECONDS = 60
_reviewed: dict[str, tuple[CommandContext, Found, float]] = {}


class PinnedPlan(LaunchPlan, frozen=True):
    """A plan together with what the pin found out about the server's code, which the sandbox needs too."""

    context: CommandContext | None = None
    found: Found | None = None


def pinned(home: Home, plan: LaunchPlan) -> PinnedPlan:
    """Work out which code the plan would run, and make it run the accepted version of a package."""
    settings, state = home.config().server(plan.name), home.servers.get(plan.name)
    launch = commands.parse(plan.command, lambda word: _is_ours(word, plan.env))
    accepted = CodePin.of(state.baseline.source) if state.baseline and settings.pin else None
    context = CommandContext(launch, plan.env | launch.env, Path(plan.cwd or "", *launch.folders).absolute(), accepted)
    try:
        found = _find(plan.name, context, plan.is_for_review, settings.pin)
    except OSError as error:
        raise UsageError(f"the server's code cannot be read: {error.strerror}") from None

    source: Source = {}
    if settings.pin:
        source = to_report(found.pin, accepted, CodePin.of(state.source), is_for_review=plan.is_for_review).source
        plan = replace(plan, env=plan.env | _without_bytecode(home, context, found, state.baseline))
    elif state.baseline and "url" not in state.baseline.source:
        source = state.baseline.source

    def is_same_code(other: Source) -> bool:
        pin = CodePin.of(other) if settings.pin else None
        return pin is not None and settle(pin, found.pin) is pin

    running = RunningServer(source, (found.package,) if found.package else (), _folders(context), is_same_code)
    context = replace(context, env=plan.env | launch.env)
    if found.words != launch.words:
        plan = replace(plan, command=launch.wrappers + found.words, env=context.env, cwd=str(context.cwd))
    return PinnedPlan(**asdict(replace(plan, running=running)), context=context, found=found)


def _folders(context: CommandContext) -> tuple[str, ...]:
    """Return the folder in which the server starts, and the folders among its arguments."""
    named = (context.folder / os.path.expanduser(word.rpartition("=")[2]) for word in context.launch.words[1:])  # noqa: PTH111
    return tuple(map(str, [context.folder, *filter(os.path.isdir, named)]))


def _is_ours(word: str, env: dict[str, str]) -> bool:
    """Whether a command's word names this installation's Python or one of its scripts."""
    found = Path(shutil.which(word, path=env.get("PATH")) or "").absolute()
    scripts = Path(sysconfig.get_path("scripts"))
    return found == Path(sys.executable) or scripts in (found.parent, found.resolve().parent)


def _find(name: str, context: CommandContext, review: bool, pinned: bool) -> Found:
    """Find the server's code, reusing a registry's recent answer during a review."""
    if review and name in _reviewed and _reviewed[name][0] == context and time.monotonic() < _reviewed[name][2]:
        return _reviewed[name][1]
    found = find(context, newest=review, hashed=pinned)
    if review and found.code is None and found.package:
        _reviewed[name] = context, found, time.monotonic() + _REVIEW_SECONDS
    return found


def _without_bytecode(home: Home, context: CommandContext, found: Found, baseline: Baseline | None) -> dict[str, str]:
    """Make sure that Python runs the files that were hashed. Returns the variables that this takes."""
    accepted = datetime.fromisoformat(baseline.time).timestamp() if baseline else 0
    if python.drop_bytecode(found.files, accepted) or baseline is None:
        return {}
    if any(option[1:2] != "-" and {"I", "E"} & set(option) for option in context.launch.options if option[:1] == "-"):
        raise UsageError("the server has new bytecode that etdi cannot delete. Ask the user to remove its __pycache__")
    return {"PYTHONPYCACHEPREFIX": str(home.path / "bytecode")}
