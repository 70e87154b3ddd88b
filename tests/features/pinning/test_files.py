"""Which changes on the disk change a pin. No server is started here."""

import os
import shlex
import sys
import sysconfig

import pytest

from etdi.core.errors import UsageError
from etdi.entrances.routes import find_route
from etdi.features.pinning import python, tree
from etdi.features.pinning.rules import CodePin, settle
from etdi.gate.pipeline import Features
from etdi.store.home import Home
from etdi.transports.target import Target
from support import needs


@pytest.fixture
def plan(world):
    home = Home(world.home)
    yield lambda *words: find_route(Features(home), "demo", Target(words, cwd=str(world.folder)), print).running
    home.close()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


LOOSE = {
    "s.py": "import os, helper\nfrom lib.x import y\nopen('state.json')  # unlike other.py\n",
    "helper.py": "def f():\n    import deep\n",
    **dict.fromkeys(["deep.py", "lib/x.py", "other.py", "state.json", "s.log", "second/server.py"], ""),
}
NODE = {"s.mjs": "import './a.js'; require('./lib')", "a.js": "", "lib/index.js": "", "other.js": "", "d.json": ""}
PROJECT = {
    "p/tests/t.py": "import app",
    **dict.fromkeys(["p/pyproject.toml", "p/app/__init__.py", "p/app/main.py", "p/extra.py", "p/tests/u.py"], ""),
    **dict.fromkeys(["p/env/pyvenv.cfg", "p/env/x.py", "p/node_modules/x/i.js", "p/.git/h.py", "p/d.json"], ""),
}
PLAIN = {"s.py": "from kit import a", "kit/a.py": "from .b import c", "kit/b.py": "", "kit/clone/x.py": ""}
PATH = {"s.py": "sys.path.insert(0, str(Path(__file__).parent / 'lib'))\nimport a", "lib/a.py": "", "lib/b.py": ""}
GENERATED = dict.fromkeys(
    ["p/setup.py", "p/s.py", "p/model.pth", "p/build/bdist.x/a", "p/build/lib/s.py", "p/e/conda-meta/a", "p/e/os.py"],
    "",
)
PLUGINS = {"s.py": "importlib.import_module(name)", "plugin.py": ""}


@pytest.mark.parametrize(
    ("files", "command", "pinned"),
    [
        (LOOSE, "python s.py", "deep.py helper.py lib/x.py s.py"),
        (LOOSE | {"re.py": ""}, "python s.py", "deep.py helper.py lib/x.py re.py s.py"),
        (LOOSE, "python -m s", "deep.py helper.py lib/x.py s.py"),
        (PLUGINS, "python s.py", "plugin.py s.py"),
        ({"s.py": "import_module(f'mods.{name}')", "mods/a.py": ""}, "python s.py", "mods/a.py s.py"),
        (PLAIN, "python3 s.py", "kit/a.py kit/b.py s.py"),
        (PATH, "python s.py", "lib/a.py s.py"),
        (GENERATED, "python p/s.py", "s.py setup.py"),
        (GENERATED | {"p/re/pyvenv.cfg": "", "p/re/__init__.py": ""}, "python p/s.py", "re/__init__.py s.py setup.py"),
        ({"s.js": "require('./a'); open('./log')", "a.js": "", "a": "", "log": ""}, "node s.js", "a a.js s.js"),
        (
            {"p/package.json": '{"bin": {"wall": "s.js"}}', "p/s.js": ""},
            "sh -c 'cd p && npx wall'",
            "package.json s.js",
        ),
        (NODE, "node s.mjs", "a.js lib/index.js s.mjs"),
        (NODE, "node -r ./other.js a.js", "a.js other.js"),
        (
            {"p/package.json": "", "p/s.js": "import './.h/x.js'", "p/.h/x.js": ""},
            "node p/s.js",
            ".h/x.js package.json s.js",
        ),
        (LOOSE | {"go.sh": 'exec python "$DIR/other.py"'}, "sh go.sh", "go.sh other.py"),
        (PROJECT, "python p/tests/t.py", "app/__init__.py app/main.py pyproject.toml tests/t.py"),
        (PROJECT, "python p/app/main.py", "app/__init__.py app/main.py extra.py pyproject.toml"),
    ],
)
def test_code_counts_and_what_lies_around_it_does_not(world, plan, files, command, pinned):
    write(world.folder, files)
    assert list(plan(*shlex.split(command)).source["files"]) == pinned.split()


@pytest.mark.parametrize("folder", ["user", "user/Downloads"])
def test_a_stray_manifest_makes_no_project_of_a_shared_folder(world, plan, monkeypatch, folder):
    write(world.folder / folder, {"package.json": "{}", "s.js": "", "other.js": ""})
    (world.folder / "link").symlink_to("user")
    monkeypatch.setenv("HOME", str(world.folder / "link"))
    assert list(plan("node", f"{folder}/s.js").source["files"]) == ["s.js"]


@pytest.mark.parametrize(
    ("reviewed", "started", "same"),
    [
        ("python s.py", "{}/a/bin/python s.py", True),
        ("{}/a/bin/python s.py", "python3 s.py", True),
        ("python s.py", "{}/b/bin/python s.py", False),
        ("shims/python s.py", "{}/a/bin/python s.py", True),
        ("sh -c 'python s.py'", "/bin/sh -c 'python s.py'", True),
        ("uv --directory b run s.py", "uv --directory {}/b run s.py", True),
    ],
)
def test_another_name_for_the_same_launcher_is_no_change(world, plan, monkeypatch, reviewed, started, same):
    files = dict.fromkeys(["s.py", "b/s.py", "a/pyvenv.cfg", "b/pyvenv.cfg", "a/bin/x", "b/bin/x"], "")
    write(world.folder, files | {"shims/python": '#!/bin/sh\nexec python "$@"'})
    (world.folder / "shims/python").chmod(0o700)
    for link in ("a/bin/python", "a/bin/python3", "b/bin/python"):
        (world.folder / link).symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setenv("PATH", str(world.folder / "a/bin"))
    accepted = CodePin.of(plan(*shlex.split(reviewed.format(world.folder))).source)
    if "{}" in started:
        monkeypatch.setenv("PATH", os.defpath)
    assert (settle(accepted, CodePin.of(plan(*shlex.split(started.format(world.folder))).source)) is accepted) == same


def test_npx_runs_a_global_program_and_not_the_registrys_of_that_name(world, plan, npm):
    write(world.folder, {"global/bin/wall": "#!/usr/bin/env node"})
    assert plan("npx", "wall").source["entry"] == str(world.folder / "global/bin/wall")
    assert npm.requests == []


def test_a_nul_in_the_command_is_refused(plan):
    with pytest.raises(UsageError, match="NUL"):
        plan("node", "s\0.js")


def test_a_binary_is_pinned_and_one_that_runs_a_script_is_unpinned(world, plan):
    write(world.folder, {"tool": "\0one", "s.py": ""})
    (world.folder / "tool").chmod(0o700)
    before = plan("./tool", "--token", "secret").source
    write(world.folder, {"tool": "\0two"})
    assert plan("./tool").source["files"] != before["files"]
    assert "unpinned" not in before
    assert "secret" not in str(before)
    assert plan("./tool", "s.py").source["unpinned"] == "launcher"


def test_an_installed_python_server_is_known_by_its_package(plan):
    script = needs.program("mcp-server-time", sysconfig.get_path("scripts"))
    for planned in (plan(script), plan(sys.executable, "-m", "mcp_server_time")):
        assert "server.py" in planned.source["files"]
        assert planned.served_by[0].startswith("pkg:pypi/mcp-server-time@20")


def test_an_installed_npm_server_is_known_by_its_package_unless_it_has_another_name(plan):
    folder = needs.npm_package("@modelcontextprotocol/server-filesystem")
    for planned in (
        plan("node", str(folder / "dist/index.js")),
        plan(str(folder / "../../.bin/mcp-server-filesystem")),
    ):
        assert {"dist/lib.js", "package.json"} <= set(planned.source["files"])
        assert planned.served_by[0].startswith("pkg:npm/%40modelcontextprotocol/server-filesystem@20")
    assert plan("node", str(needs.npm_package("server-filesystem-old") / "dist/index.js")).served_by == ()


def test_a_console_script_pins_the_module_that_it_calls(world, plan):
    script = f"#!{world.folder}/env/bin/python\nfrom wall import main\nsys.argv[0] = 'x'\nsys.exit(main())"
    write(world.folder / "env", {"bin/wall": script, "pyvenv.cfg": "", "lib/python3/site-packages/wall.py": ""})
    (world.folder / "env/bin/python").symlink_to(sys.executable)
    (world.folder / "env/bin/wall").chmod(0o700)
    assert set(plan("env/bin/wall").source["files"]) == {f"{world.folder}/env/bin/wall", "wall.py"}


def test_uv_run_pins_the_project_that_defines_the_command(world, plan):
    write(world.folder, PROJECT | {"p/pyproject.toml": '[project.scripts]\ntool = "app.main:run"'})
    source = plan("uv", "--directory", "p", "run", "tool").source
    assert (source["entry"], "app/main.py" in source["files"]) == ("tool", True)


def test_a_looping_tree_is_read_once_and_a_pipe_not_at_all(world, plan):
    write(world.folder, {"p/package.json": "{}", "p/src/s.js": "", "outside/o.js": "", "unrelated.js": ""})
    for link, to in {"src/up": "..", "src/top": "../..", "self.js": "self.js", "b": "src", "out": "../outside"}.items():
        (world.folder / "p" / link).symlink_to(to)
    os.mkfifo(world.folder / "p/pipe.js")
    assert list(plan("node", "p/src/s.js").source["files"]) == ["out/o.js", "package.json", "src/s.js"]


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_ENTRIES", "MAX_BYTES"])
def test_a_huge_tree_is_refused_and_not_half_pinned(world, plan, monkeypatch, limit):
    write(world.folder, {"p/package.json": "{}"} | {f"p/{number}.js": "x" for number in range(9)})
    monkeypatch.setattr(tree, limit, 5)
    with pytest.raises(UsageError, match=r"cannot be pinned.*more than"):
        plan("node", "p/0.js")
    world.configure("pin = false")
    assert plan("node", "p/0.js").source == {}


@pytest.mark.parametrize("target", ["MAPPING", "MAPPING: dict[str, str]"])
def test_a_setuptools_editable_install_is_read_without_being_run(tmp_path, target):
    mapping = {"a": "/p/src/a", "b": "/o'neil/b"}
    write(tmp_path, {"__editable___a_finder.py": f"raise SystemExit\n{target} = {mapping!r}\n"})
    write(tmp_path, {"__editable___broken_finder.py": "MAPPING = {"})
    assert [folder.as_posix() for folder in python.editable([tmp_path])] == ["/p/src", "/o'neil"]
