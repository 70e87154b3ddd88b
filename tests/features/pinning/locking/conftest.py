import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from etdi.features.pinning import packages
from etdi.features.pinning.launch import context_of
from etdi.features.pinning.locking import installer_for


class Project:
    """The folder that a host has open, and its user's home. Commands run there, directly or by an installer."""

    def __init__(self, root):
        self.root, self.folder, self.home, self.env = root, root / "project", root / "home", {}
        self.ran = root / "ran"  # made by code that must not run
        self.folder.mkdir()
        self.home.mkdir()

    def write(self, path, text):
        """Write a file of the project's, or with `~/` of the user's."""
        file = self.home / path[2:] if path.startswith("~/") else self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return file

    @property
    def variables(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        merged = inherited | {"HOME": str(self.home), "TMPDIR": str(self.root)} | self.env
        return {name: value for name, value in merged.items() if value is not None}

    def installer(self, *command):
        context = context_of(command, self.variables, str(self.folder), [])
        return installer_for(context, packages.request_of(context.launch))

    def install(self, installer, lock, scripts=()):
        copy = Path(tempfile.mkdtemp(dir=self.root))
        installer.install(lock, copy, scripts)
        return copy

    def says(self, *command, env=None):
        """Start a server with no input, and return what it notes at its start."""
        log = self.root / "wall.log"
        log.unlink(missing_ok=True)
        variables = self.variables | (env or {}) | {"WALL_LOG": str(log)}
        words = [*command, "script", "log"]  # the server for Python wants two arguments
        done = subprocess.run(words, cwd=self.folder, env=variables, input="", capture_output=True, text=True)
        assert log.exists(), done.stderr + done.stdout
        return log.read_text().strip()

    def copy_says(self, installer, copy):
        words, env = installer.command(copy)
        return self.says(*words, env=env)

    def agreed(self, *command):
        """Return what the server says, having checked that its locked copy and its launcher say the same."""
        installer = self.installer(*command)
        assert installer.unknown_option is None
        said = self.copy_says(installer, self.install(installer, installer.lock()))
        assert said == self.says(*command)
        return said


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def wheels(index):
    """Publishes `wall` for Python, as a program that notes what the one for Node does, and ends."""

    def publish(version, says=None, *, to=index, requires=(), **fields):
        words = f"[{says or version!r}, *(__import__(each).WORD for each in {list(requires)!r})]"
        code = f"def main():\n    open(os.environ['WALL_LOG'], 'w').write(' '.join({words}))\n"
        to.publish(version, requires=requires, code=code, **fields)

    publish("1.0")
    return publish
