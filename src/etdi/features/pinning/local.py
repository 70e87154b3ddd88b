"""How a local server is started."""

import os
import shutil
import sys
import sysconfig
import time
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from etdi.core.definitions.baseline import Baseline, Source
from etdi.core.definitions.state import ServerState
from etdi.core.errors import UsageError
from etdi.core.operations import PARENT_VARIABLE, SERVED_VARIABLE
from etdi.features.pinning import commands, python
from etdi.features.pinning.context import CommandContext
from etdi.features.pinning.pin import Found, find
from etdi.features.pinning.source import CodePin, merged, settle
from etdi.store.home import Home
from etdi.transports.process import Process
from etdi.transports.target import Route, Stderr, Target

_HARMLESS_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    # Windows starts few programs without these.
    *("APPDATA", "LOCALAPPDATA", "USERPROFILE", "USERNAME", "HOMEDRIVE", "HOMEPATH", "TEMP", "TMP"),
    *("SYSTEMROOT", "SYSTEMDRIVE", "COMSPEC", "PATHEXT", "PROGRAMFILES", "PROCESSOR_ARCHITECTURE"),
)
# A review starts a server several times, and asks its registry once.
_REVIEW_SECONDS = 60
_reviewed: dict[str, tuple[CommandContext, Found, float]] = {}


def plan_local(home: Home, name: str, target: Target, stderr: Stderr, *, review: bool) -> Route:
    settings, record = home.config().server(name), home.servers.get(name)
    own = {**settings.environment(os.environ), **target.env, PARENT_VARIABLE: name}
    own |= {SERVED_VARIABLE: "1"} if target.for_others else {}
    env = {**_inherited(home, name, target), "ETDI_HOME": str(home.path), **own}
    cwd, launch = target.cwd or settings.cwd, commands.parse(target.command, lambda word: _is_ours(word, env))
    if "\0" in "".join([*target.command, cwd or "", *env, *env.values()]) or any("=" in key[1:] for key in env):
        raise UsageError("the server's command, folder or environment holds a NUL character, or a name with `=`")
    accepted = CodePin.of(record.baseline.source) if record.baseline and settings.pin else None
    context = CommandContext(launch, env | launch.env, Path(cwd or "", *launch.folders).absolute(), accepted)
    try:
        found = _find(name, context, review, settings.pin)
    except OSError as error:
        raise UsageError(f"the server's code cannot be read: {error.strerror}") from None

    source: Source = {}
    if settings.pin:
        source = _settled(found.pin, accepted, record, review).source
        env |= _without_bytecode(home, context, found, record.baseline)
    elif record.baseline and "url" not in record.baseline.source:
        source = record.baseline.source

    link: Process
    if settings.sandbox:
        from etdi.features.sandbox.link import ConfinedProcess
        from etdi.features.sandbox.plan import sandbox_for

        link = ConfinedProcess(
            home, name, sandbox_for(home, name, replace(context, env=env | launch.env), found), stderr
        )
    elif found.words == launch.words:
        link = Process(target.command, env, cwd, stderr)
    else:
        link = Process(launch.wrappers + found.words, env | launch.env, str(context.cwd), stderr)

    def is_also(later: Source) -> bool:
        pin = CodePin.of(later) if settings.pin else None
        return pin is not None and settle(pin, found.pin) is pin

    return Route(source, link, (found.package,) if found.package else (), is_also, _folders(context))


def _inherited(home: Home, name: str, target: Target) -> dict[str, str]:
    """Under `serve`, etdi's own variables hold the operator's secrets, which a tool could show to any user."""
    if not target.served:
        return dict(os.environ)
    passed = set(_HARMLESS_VARIABLES)
    if home.config().server(name).sandbox:
        from etdi.features.sandbox.plan import granted

        passed.update(granted(home, name).variables)
    return {variable: value for variable, value in os.environ.items() if variable in passed}


def _folders(context: CommandContext) -> tuple[str, ...]:
    """Where the server starts, and the folders among its arguments."""
    named = (context.folder / os.path.expanduser(word.rpartition("=")[2]) for word in context.launch.words[1:])  # noqa: PTH111
    return tuple(map(str, [context.folder, *filter(os.path.isdir, named)]))


def _settled(now: CodePin, accepted: CodePin | None, record: ServerState, review: bool) -> CodePin:
    """What was accepted, else what waits for review, as long as `now` is the same code."""
    waiting = CodePin.of(record.source)
    if waiting and review:  # it must show a variable that only a host sets, or that could never be accepted
        now = replace(now, variables=merged(waiting.variables, now.variables))
    now = settle(accepted, now)
    if now is not accepted and waiting and waiting.variables == now.variables and settle(waiting, now) is waiting:
        return waiting
    return now


def _is_ours(word: str, env: dict[str, str]) -> bool:
    found = Path(shutil.which(word, path=env.get("PATH")) or "").absolute()
    scripts = Path(sysconfig.get_path("scripts"))
    return found == Path(sys.executable) or scripts in (found.parent, found.resolve().parent)


def _find(name: str, context: CommandContext, review: bool, pinned: bool) -> Found:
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
