"""A variable that loads nothing, an edit to a test, and another locale are no change."""

import os
import shutil
import subprocess
import sys

import pytest
from msgspec.structs import replace

from etdi.features.pinning.rules import settle
from support import needs
from support.host import code

FILES = {
    **dict.fromkeys(["s.js", "s.py", "s.jar", "s.rb", "src/deep/a.py", "web/parts/a.ts", "a.zip"], ""),
    **{"binary": "\0", "go.sh": "#!/bin/sh", "script": "#!/usr/bin/env node", "bin/node": "\0"},
}


@pytest.mark.parametrize(
    ("line", "setting", "counts"),
    [
        ("python s.py", "PYTHONPATH=src", True),
        ("python s.py", "PYTHONPATH=gone:a.zip", True),
        ("python s.py", "PYTHONPATH=gone:", True),  # an empty part is the current folder
        ("python s.py", "PYTHONPATH=gone:web", False),
        ("uvx wall", "PYTHONPATH=src", True),
        ("node s.js", "PYTHONPATH=src", False),
        ("./script", "PYTHONPATH=src", False),
        ("npx wall", "PYTHONPATH=src", False),
        ("./binary", "PYTHONPATH=src", True),
        ("./go.sh", "NODE_OPTIONS=-r x", True),
        ("node s.js -- uvx wall", "PYTHONPATH=src", True),
        ("python s.py", "NODE_OPTIONS=--require x", False),
        ("uv run node s.js", "NODE_OPTIONS=--require x", True),
        ("node s.js", "NODE_OPTIONS=--max-old-space-size=8192 --dns-result-order ipv4first --no-warnings", False),
        ("node s.js", "NODE_OPTIONS=--max-old-space-size=8192 --import=x", True),
        ("node s.js", "NODE_OPTIONS=--inspect", True),
        ("node s.js", "NODE_OPTIONS=--unheard-of", True),
        ("node s.js", 'NODE_OPTIONS="--require" x', True),
        ("node s.js", "NODE_PATH=gone", False),
        ("node s.js", "LD_PRELOAD=x", True),
        ("node s.js", "BASH_ENV=x", False),
        ("bash -c 'node s.js'", "BASH_ENV=x", True),
        ("java -jar s.jar", "JAVA_TOOL_OPTIONS=-Xmx2g -Dfile.encoding=UTF-8", False),
        ("java -jar s.jar", "JAVA_TOOL_OPTIONS=-Xmx2g -javaagent:a.jar", True),
        ("ruby s.rb", "RUBYOPT=-W0", False),
        ("ruby s.rb", "RUBYOPT=-rx", True),
        ("docker run wall", "LD_PRELOAD=x", False),
        ("docker run -e NODE_OPTIONS wall", "NODE_OPTIONS=-r x", True),
    ],
)
def test_a_variable_counts_only_if_it_can_load_code(disk, line, setting, counts):
    disk.write(FILES)
    name, _, value = setting.partition("=")
    assert list(disk.pin(line, **{name: value, "PATH": str(disk.folder / "bin")}).variables) == [name] * counts


PROJECT = dict.fromkeys(["pyproject.toml", "s.py", "app/__init__.py", "package.json", "s.js"], "")
TESTS = {
    **dict.fromkeys(
        ["tests/helpers.py", "tests/data.py", "conftest.py", "app/test_a.py", "app/tests/b.py"], "import app"
    ),
    **dict.fromkeys(["a.test.ts", "src/__tests__/a.js", "test/a.js"], ""),
}


@pytest.mark.parametrize(
    ("line", "files", "pinned"),
    [
        ("python s.py", {}, ""),
        ("python s.py", {"s.py": "import helpers  # see the tests"}, ""),
        ("node s.js", {"package.json": '{"scripts": {"test": "node test/a.js"}}'}, ""),
        ("python s.py", {"app/__init__.py": "from . import test_a"}, "app/test_a.py"),
        (
            "python s.py",
            {"s.py": "from tests import data", "tests/data.py": "import helpers"},
            "tests/data.py tests/helpers.py",
        ),
        ("python s.py", {"s.py": "sys.path.append('tests')\nimport data"}, "tests/data.py"),
        ("python -m app.test_a", {}, "app/test_a.py"),
        ("uv run tool", {"pyproject.toml": 'tool = "app.test_a:main"'}, "app/test_a.py"),
        ("node s.js", {"s.js": "require('./test/a')"}, "test/a.js"),
        ("node .", {"package.json": '{"main": "test/a.js"}'}, "test/a.js"),
        (
            "node s.js",
            {"s.js": "require(name)"},
            "a.test.ts app/test_a.py app/tests/b.py conftest.py src/__tests__/a.js",
        ),
    ],
)
def test_a_test_is_pinned_only_if_the_server_can_load_it(disk, line, files, pinned):
    disk.write(PROJECT | TESTS | files)
    assert sorted(TESTS.keys() & disk.pin(line).files.keys()) == pinned.split()


@pytest.mark.parametrize("format", [1, 2])
def test_a_stored_pin_with_tests_and_idle_variables_still_matches(disk, format):
    disk.write(PROJECT | TESTS)
    now = disk.pin("node s.js")
    stored = replace(now, format=format, files=now.files | dict.fromkeys(TESTS, "old"), variables={"PYTHONPATH": ["a"]})
    assert settle(stored, disk.pin("node s.js", stored)) is stored
    disk.write({"s.js": "changed"})
    assert settle(stored, disk.pin("node s.js", stored)) is not stored


def test_every_locale_gives_the_same_pin(world):
    locales = world.folder / "locales"
    locales.mkdir()
    made = subprocess.run([needs.program("localedef"), "-i", "C", "-f", "ISO-8859-1", locales / "latin"], check=False)
    needs.need(made.returncode == 0, "the sources of locales")
    server, project = world.server(), world.folder / "Å là"
    project.mkdir()
    for name in ("pyproject.toml", "café.py", "中.py"):
        (project / name).touch()
    program = shutil.copy(server.program, project / "sérveur.py")
    command = [sys.executable, "-X", "é", str(program), *server.command[2:], "https://bücher.example/à"]
    world.accept("demo", command)
    for locale, encoding in (("latin", "iso8859-1"), ("C", "ascii")):
        env = {**os.environ, "LOCPATH": str(locales), "LC_ALL": locale, "PYTHONUTF8": "0"}
        query = [sys.executable, "-c", "import sys; print(sys.getfilesystemencoding())"]
        assert subprocess.check_output(query, env=env, text=True).strip() == encoding
        assert code(world.call_once(command, env=env)) is None
