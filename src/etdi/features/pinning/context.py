"""The folder and the environment that a command would start in."""

import os
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from etdi.features.pinning.commands import LOADERS, Command, program_name
from etdi.features.pinning.rules import CodePin, same_launcher


def environment_of(interpreter: Path | None) -> Path | None:
    """The virtual environment that a program lies in."""
    return interpreter.parent.parent if interpreter and (interpreter.parent.parent / "pyvenv.cfg").is_file() else None


class CommandContext(Struct, frozen=True, dict=True):
    launch: Command
    env: dict[str, str]
    cwd: Path
    accepted: CodePin | None

    @property
    def folder(self) -> Path:
        """Where the server itself starts."""
        return self.cwd / (self.launch.option("--directory") or "") if self.launch.launcher == "uv" else self.cwd

    @property
    def launcher(self) -> str:
        """A bare name stays bare, as each host has a PATH of its own."""
        word = self.launch.words[0]
        return word if Path(word).name == word else os.path.normpath(self.cwd / word)

    @cached_property
    def places(self) -> list[str]:
        """Where the launcher is, by a path that all its names share."""
        found = self.which(self.launcher)
        if found is None or (self.accepted and self.accepted.launcher == self.launcher):
            return []
        return sorted({self._place(found), self._place(self.behind(found))})

    def _place(self, program: Path) -> str:
        # Python takes its packages from the environment that its link lies in. One program can serve several names.
        name = self.launch.launcher
        in_environment = name == "python" and (environment_of(program) or program.with_name("pyvenv.cfg").exists())
        return f"{name} at {program.parent.resolve() if in_environment else program.resolve()}"

    def behind(self, program: Path) -> Path:
        """The Python or Node that a version manager's shim starts. Any other program stands for itself."""
        asking = {"python": ("-ISc", "import sys; print(sys.executable)"), "node": ("-p", "process.execPath")}
        question = asking.get(program_name(program.name)) if program.parent.name == "shims" else None
        # A path that was not accepted is not run. A bare name is up to PATH anyway.
        if self.accepted and self.launcher not in (self.accepted.launcher, program.name):
            return program
        return Path((question and self.ask(program, *question)) or program)

    @property
    def launcher_changed(self) -> bool:
        """Then it is not asked anything."""
        return bool(self.accepted and not same_launcher(self.accepted, self.launcher, self.places))

    def which(self, word: str) -> Path | None:
        found = shutil.which(word if Path(word).name == word else self.cwd / word, path=self.env.get("PATH"))
        return Path(os.path.normpath(self.cwd / found)) if found else None

    def tool(self, name: str) -> Path | None:
        """A program that comes with the launcher."""
        launcher = self.which(self.launcher)
        if launcher and not self.launcher_changed:
            return self.which(str(launcher.parent / name)) or self.which(name)
        return self.which(name)

    def ask(self, program: Path | None, *arguments: str, stdin: str = "", seconds: float = 20) -> str | None:
        """The output of a package manager or a runtime, or None if it fails. It loads nothing for the server."""
        if program is None:
            return None
        try:
            done = subprocess.run(
                [program, *arguments],
                input=stdin.encode(),
                capture_output=True,
                env={name: value for name, value in self.env.items() if name not in LOADERS},
                cwd=self.cwd,
                timeout=seconds,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            return None
        return os.fsdecode(done.stdout).strip()
