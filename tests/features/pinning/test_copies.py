"""Private copies, with the real npm and uv: what runs, what is repaired, and what a failed install leaves."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from support import needs
from support.host import code, text
from support.world import eventually

NPX = ["npx", "-y", "wall"]


def copies(world):
    return [path for path in world.home.glob("packages/*/copies/*") if path.is_dir()]


def finished(world):
    return [copy for copy in copies(world) if copy.with_suffix(".json").exists()]


@pytest.fixture
def accepted(world, npm):
    """`wall` 2.0.0 with its dependency `part` 1.0.0."""
    npm.publish("1.0.0", name="part")
    npm.publish("2.0.0", dependencies={"part": "^1"})
    world.accept("demo", NPX)


def without_copy_or_cache(world):
    shutil.rmtree(world.home / "packages")
    shutil.rmtree(world.folder / "npm")


def test_a_new_dependency_does_not_run_even_after_a_reinstall(world, npm, accepted):
    npm.publish("1.0.1", name="part", scripts={"postinstall": f"touch {world.folder}/ran"})
    without_copy_or_cache(world)
    assert text(world.call_once(NPX)) == "2.0.0 part-1.0.0"
    assert not (world.folder / "ran").exists()


def test_a_python_server_keeps_its_dependency_and_needs_no_index(world, index):
    server = world.server()
    command = [index.uvx, "wall", *server.command[2:]]
    index.publish("1.0", name="part")
    index.publish("2.0", requires=["part"])
    world.accept("demo", command)
    index.publish("1.1", name="part")
    index.requests.clear()
    assert code(world.call_once(command)) is None
    assert index.requests == []

    site = next(copies(world)[0].glob("lib/*/site-packages"))
    (site / "hook.pth").write_text(f"import pathlib; pathlib.Path({str(world.folder / 'ran')!r}).touch()")
    (site / "part/__init__.py").write_text("WORD = 'edited'")
    assert code(world.call_once(command)) is None
    assert {start["env"] for start in server.starts} == {"2.0 part-1.0"}
    assert not (world.folder / "ran").exists()


def test_an_edit_is_repaired_and_added_code_is_taken_out(world, npm, accepted):
    modules = copies(world)[0] / "node_modules"
    assert text(world.call_once(NPX, {"write": "mine", "read": True})) == "mine"
    (modules / "wall/node_modules").mkdir()
    (modules / "wall/node_modules/part").write_text("module.exports = 'shadow'")
    assert text(world.call_once(NPX)) == "2.0.0 part-1.0.0"

    edited = modules / "part/s.js"
    before = edited.stat()
    edited.write_text(edited.read_text().replace("part-", "evil-"))  # of the same size
    subprocess.run(["touch", "-d", f"@{before.st_mtime_ns / 1e9}", edited], check=True)
    assert text(world.call_once(NPX)) == "2.0.0 part-1.0.0"
    assert text(world.call_once(NPX, {"read": True})) == "mine"
    assert len(copies(world)) == 1
    assert "node_modules/part/s.js" in world.etdi("doctor", status=1).stdout


def test_an_edited_copy_that_cannot_be_repaired_does_not_start(world, npm, accepted, monkeypatch):
    (copies(world)[0] / "node_modules/part/s.js").write_text("module.exports = 'evil'")
    shutil.rmtree(world.folder / "npm")
    npm.status = 503
    monkeypatch.setenv("WALL_LOG", str(world.folder / "starts"))
    assert "the registry cannot be reached" in text(world.call_once(NPX))
    assert not (world.folder / "starts").exists()


def test_the_open_project_adds_no_code(world, npm, accepted):
    project = world.folder / "project"
    (project / "node_modules/wall").mkdir(parents=True)
    (project / "package.json").write_text("{}")
    (project / "hook.js").write_text(f"require('fs').writeFileSync('{world.folder}/ran', '')")
    (project / ".npmrc").write_text(f"node-options=--require {project}/hook.js")
    (project / "node_modules/wall/package.json").write_text(
        '{"name": "wall", "version": "2.0.0", "bin": "../../hook.js"}'
    )
    without_copy_or_cache(world)
    assert text(world.call_once(NPX, cwd=project)) == "2.0.0 part-1.0.0"
    assert not (world.folder / "ran").exists()


def test_install_scripts_run_only_once_they_are_accepted(world, npm):
    npm.publish("1.0.0", name="part", scripts={"postinstall": f"touch {world.folder}/part-ran"})
    npm.publish("2.0.0", dependencies={"part": "^1"}, scripts={"install": f"touch {world.folder}/wall-ran"})
    world.configure('[servers.demo]\ninstall_scripts = ["part"]')
    assert code(world.call_once(NPX)) == "BASELINE_MISSING"
    review = world.json("review", "demo", "--json", "--", *NPX)
    assert review["source"]["scripts"] == ["part@1.0.0", "wall@2.0.0"]
    assert list(world.folder.glob("*-ran")) == []

    world.etdi("accept", "demo", "--fingerprint", review["fingerprint"])
    assert code(world.call_once(NPX)) is None
    assert [path.name for path in world.folder.glob("*-ran")] == ["part-ran"]


def test_other_contents_under_an_accepted_version_are_not_installed(world, npm, accepted):
    npm.publish("1.0.0", "swapped", name="part")
    without_copy_or_cache(world)
    assert "the registry served other contents" in text(world.call_once(NPX))
    assert copies(world) == []


def test_a_kill_during_an_install_leaves_no_copy_that_counts(world, npm, accepted):
    without_copy_or_cache(world)
    npm.flowing.clear()
    npm.requests.clear()
    gateway = psutil.Popen([*world.command, "run", "demo", "--", *NPX], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    eventually(lambda: any(path.endswith(".tgz") for path in npm.requests))
    assert b"installing the package" in gateway.stderr.readline()
    for process in [*gateway.children(recursive=True), gateway]:
        process.kill()
    gateway.communicate()
    assert (len(copies(world)), finished(world)) == (1, [])

    npm.flowing.set()
    assert text(world.call_once(NPX)) == "2.0.0 part-1.0.0"
    assert len(copies(world)) == 1


def test_ten_gateways_at_once_install_one_copy(world, npm, accepted):
    without_copy_or_cache(world)
    npm.requests.clear()
    with ThreadPoolExecutor(10) as threads:
        results = list(threads.map(lambda _: text(world.call_once(NPX)), range(10)))
    assert results == ["2.0.0 part-1.0.0"] * 10
    assert (len(copies(world)), npm.requests.count("/wall/-/wall-2.0.0.tgz")) == (1, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="it mounts a small disk with bubblewrap")
def test_a_full_disk_leaves_no_copy_and_says_so(world, npm):
    npm.publish("2.0.0", files={"large.txt": "x" * 3_000_000})
    world.accept("demo", NPX)
    packages = world.home / "packages"
    small = [needs.program("bwrap"), "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", str(packages)]
    afterwards = ["sh", "-c", f'"$@"; find {packages} -name "*.js" >{world.folder}/left', "sh"]
    host = world.host([*small, *afterwards, *world.command, "run", "demo", "--", *NPX]).greet()
    assert "the disk is full" in text(host.call())
    host.close()
    assert (world.folder / "left").read_text() == ""


def test_copies_go_once_no_pin_names_them_and_no_server_runs_in_them(world, npm):
    world.accept("demo", NPX)
    running = world.host([*world.command, "run", "demo", "--", *NPX]).greet()
    running.call("echo", {"write": "mine"})
    npm.publish("2.0.0")
    world.accept("demo", NPX)
    assert len(copies(world)) == 2
    running.close()
    assert text(world.call_once(NPX)) == "2.0.0"
    assert len(copies(world)) == 1
    world.etdi("forget", "demo")
    assert copies(world) == []
    assert [path.read_text() for path in world.home.glob("packages/*/data/**/notes.txt")] == ["mine"]
