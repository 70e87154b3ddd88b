"""The command that runs in a sandbox, and what it needs there whatever the server's permissions are."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from etdi.core.errors import UsageError
from etdi.features.pinning import files, python
from etdi.features.pinning.commands import Words, program_name
from etdi.features.pinning.context import CommandContext, environment_of
from etdi.features.pinning.launch import PinnedPlan
from etdi.features.pinning.locking.npm import default_program
from etdi.features.pinning.pin import Found
from etdi.features.pinning.rules import CODE
from etdi.features.sandbox import paths
from etdi.store.home import Home


class Program(Struct, frozen=True):
    """A server's command, split into the part that stays outside the sandbox and the part that runs in it."""

    wrappers: Words  # these are etdi's own, and stay outside
    search_path: str  # the PATH outside. It lacks the private copy, to which the server can write
    words: Words
    needed: list[Path]  # its code and its runtime
    withheld: list[Path]  # pinned files that lie outside its folder
    env: dict[str, str]

    @classmethod
    def of(cls, home: Home, plan: PinnedPlan) -> "Program":
        """Raises `UsageError` for a command that cannot be confined."""
        assert plan.context and plan.found, "the pin has found the server's code"
        launch, found, copy = plan.context.launch, plan.found, plan.copy
        if launch.kind == "image":
            raise UsageError("a container cannot run in the sandbox, as its engine would start it outside")
        folders = plan.context.env.get("PATH", os.defpath).split(os.pathsep)
        search_path = os.pathsep.join(folder for folder in folders if not (copy and Path(folder).is_relative_to(copy)))
        context = replace(plan.context, env=plan.context.env | {"PATH": search_path})
        wrappers = _wrappers(home, launch.wrappers)
        words, needed = _inside(context, found, copy)

        withheld: list[Path] = []
        env = {"UV_NO_SYNC": "1", "UV_OFFLINE": "1"} if launch.launcher == "uv" else {}  # it cannot install in there
        if copy:  # some packages run `npm install` in their own folder, which would add code that is not in the lock
            env["npm_config_offline"] = "true"
        if found.code:
            own, withheld = paths.own_code(found.code, found.files or found.code.files())
            needed += own
            interpreter = found.code.interpreter
            if interpreter and program_name(interpreter.name) == "python" and not environment_of(interpreter):
                env["PYTHONUSERBASE"] = str(python.user_base(context))  # where `pip install --user` puts dependencies
                needed += paths.packages_in(python.sites(python.user_base(context)))
        return cls(wrappers, search_path, words, needed, withheld, env)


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
