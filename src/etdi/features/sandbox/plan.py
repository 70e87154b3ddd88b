"""From a server's permissions to its sandbox. Whatever cannot be confined is not started."""

import logging
import os
from pathlib import Path

from etdi.core.definitions.normalise import SIGNATURE, meta
from etdi.core.errors import ConfigError, UsageError
from etdi.core.operations import PARENT_VARIABLE, SERVED_VARIABLE
from etdi.features.pinning import files, python
from etdi.features.pinning.commands import Words, program_name
from etdi.features.pinning.context import CommandContext, environment_of
from etdi.features.pinning.locking.npm import default_program
from etdi.features.pinning.pin import Found
from etdi.features.pinning.rules import CODE
from etdi.features.sandbox import engines, paths
from etdi.features.sandbox.grants import Grants
from etdi.features.sandbox.layout import PRIVATE_HOME, TEMPORARY, within
from etdi.features.sandbox.link import Sandbox
from etdi.store.home import Home

_ALWAYS = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", PARENT_VARIABLE, SERVED_VARIABLE)


def granted(home: Home, name: str) -> Grants:
    """Return what the server may use: the user's own permissions, and those of the accepted signatures."""
    permissions, baseline = home.config().server(name).permissions, home.servers.get(name).baseline
    tools = (tool for entry in (baseline.accepted if baseline else ()) for tool in entry.snapshot.tools.values())
    if any(SIGNATURE in meta(tool) for tool in tools):
        from etdi.features.signing.review import accepted_permissions

        permissions = (*permissions, *accepted_permissions(home, name))
    return Grants.of(permissions)


def has_channel(home: Home) -> bool:
    """Whether a sandboxed server may call tools. It needs chains.json, or no check would limit its calls."""
    return home.has("chains.json")


def sandbox_for(home: Home, name: str, context: CommandContext, found: Found, copy: Path | None) -> Sandbox:
    """Work out the sandbox for a server whose code the pin has `found`. Raises if it cannot be confined."""
    settings, launch = home.config().server(name), context.launch
    grants, channel = granted(home, name), has_channel(home)
    if not engines.is_supported():
        raise UsageError("the server was not started, as the sandbox works only on Linux. Ask the user what to do")
    if missing := engines.lacking(grants, channel=channel):
        names = " and ".join(what for what, _ in missing)
        raise UsageError(f"the server was not started, as its sandbox needs {names}. Ask the user to set that up")
    if launch.kind == "image":
        raise UsageError("a container cannot run in the sandbox, as its engine would start it outside")

    env = {"HOME": str(PRIVATE_HOME), "TMPDIR": str(TEMPORARY), "USER": "nobody"}
    words, needed = _inside(context, found, copy)
    withheld: list[Path] = []
    if found.code:
        own, withheld = paths.own_code(found.code, found.files or found.code.files())
        needed += own
        interpreter = found.code.interpreter
        if interpreter and program_name(interpreter.name) == "python" and not environment_of(interpreter):
            env["PYTHONUSERBASE"] = str(python.user_base(context))  # where `pip install --user` puts dependencies
            needed += paths.packages_in(python.sites(python.user_base(context)))
    try:
        layout = paths.lay_out(home, grants, [*needed, *(paths.etdi_itself() if channel else ())], context.cwd)
    except paths.BadGrant as error:
        is_users_own = error.permission in settings.permissions  # a signature's text is not for the model
        raise ConfigError(
            f"servers.{name}: {error}" if is_users_own else f"a signed permission {error.problem}"
        ) from None
    if unseen := [path for path in withheld if not within(path, layout.code | layout.read | layout.write)]:
        problem = "the server's code names %a, which is outside its folder and so needs an fs:read: permission"
        logging.getLogger("etdi").warning(problem, str(min(unseen)))

    if launch.launcher == "uv":  # it cannot install anything from in there
        env |= {"UV_NO_SYNC": "1", "UV_OFFLINE": "1"}
    passed = (*_ALWAYS, *settings.env, *launch.env, *grants.variables, "PYTHONPYCACHEPREFIX")
    # Under `serve` the plan has few of etdi's variables, and a permission may name any.
    known = {variable: os.environ[variable] for variable in grants.variables if variable in os.environ} | context.env
    env |= {variable: known[variable] for variable in passed if variable in known}
    return Sandbox(_wrappers(home, launch.wrappers), words, env, layout, grants, channel)


def _wrappers(home: Home, given: Words) -> Words:
    """Return the commands of etdi's own that run outside, in front of the server. Only `etdi publish` may."""
    if not given:
        return ()
    if "publish" not in given or given.count("--") > 1:
        raise UsageError("a nested gateway cannot run in the sandbox. Ask the user to confine the inner server")
    return (*home.command, *given[given.index("publish") :])


def _inside(context: CommandContext, found: Found, copy: Path | None) -> tuple[Words, list[Path]]:
    """Return the command to run in the sandbox, and the paths that its launcher needs."""
    words = found.words
    needed: list[Path] = []
    if found.code:
        given = (word.rpartition("=")[2] for word in words[1 : context.launch.rest])
        needed += [context.folder / word for word in given if word.endswith(CODE)]  # for the links on the way
        if context.launch.kind == "pypi":
            raise UsageError(
                "the sandbox cannot build a folder. Ask the user to install it, and to start it from there"
            )
        if (project := files.uv_project(context)) and not (project / "pyproject.toml").is_symlink():
            needed.append(project / "pyproject.toml")  # or uv would not take the project's environment
        if context.launch.kind == "npm":  # installed in the project, so npx has nothing to do
            entry = found.code.entry
            program = entry / default_program(entry, entry.name)[1] if entry.is_dir() else entry
            words = ("node", str(program), *words[context.launch.rest :])
    elif context.launch.kind in ("npm", "pypi"):
        if copy is None:
            raise UsageError("the sandbox needs a package that etdi can lock, and this server's is unpinned")
        runner = context.which("node") if context.launch.kind == "npm" else copy / "bin" / "python"
        # By its real path, so that nothing in the package's own environment can ask for more.
        return words, [copy, *([runner, *paths.runtime_of(runner.resolve())] if runner else ())]

    launcher = context.which(words[0])
    if launcher is None:
        raise UsageError("the server could not be started: its program was not found")
    launcher = context.behind(launcher)
    return (str(launcher), *words[1:]), [*needed, *(paths.runtime_of(launcher) if context.launch.at else [launcher])]
