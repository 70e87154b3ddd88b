"""Grants in the host's project folder, repositories, and a package's own copy."""

import os
import subprocess
from pathlib import Path

import pytest

from etdi.core.definitions.permissions import parse, parse_granted
from support import needs
from support.host import text


@pytest.mark.parametrize("permission", ["net:*", "net:*:443", "fs:write:.", "fs:read:./docs", "fs:sockets"])
def test_a_signature_cannot_declare_what_only_a_user_may_grant(permission):
    assert parse_granted(permission)
    with pytest.raises(ValueError, match="write "):
        parse(permission)


def test_a_relative_grant_follows_the_hosts_folder(world, confined, monkeypatch):
    user, one, two = (world.folder / name for name in ("user", "user/one", "user/two"))
    for project in (one, two):
        (project / "docs").mkdir(parents=True)
        (project / "docs/a").write_text(project.name)
        (project / "b").touch()
    monkeypatch.setenv("HOME", str(user))
    confined.configure("fs:read:./docs", "fs:write:./absent")
    monkeypatch.setattr(world, "folder", user)
    world.accept("demo", confined.server.command)  # a review needs no project
    for project in (one, two):
        monkeypatch.setattr(world, "folder", project)
        assert confined.connect().tries("open('docs/a').read()") == project.name
        assert confined.fails("open('b')")
        assert confined.fails(f"open('{one if project == two else two}/docs/a')")

    (two / "absent").symlink_to(one)
    starts = len(confined.server.starts)
    for folder, problem in {user: "needs a project", Path("/"): "needs a project", two: "symbolic link"}.items():
        assert problem in text(world.connect(confined.server, cwd=folder).call())
    assert len(confined.server.starts) == starts


def test_policy_holds_arguments_to_a_relative_grant(world):
    (world.folder / "docs").mkdir()
    server = world.accepted()
    world.configure('servers.demo.permissions = ["fs:read:./docs", "net:*"]\ntools."demo/echo".resources = ["/at"]')
    (world.home / "policies").mkdir()
    (world.home / "policies/all.cedar").write_text("permit (principal, action, resource);")
    host, allowed = world.connect(server, cwd=world.folder), [f"{world.folder}/docs/a", "https://example.com/"]
    for place in (*allowed, f"{world.folder}/a", "http://localhost/"):
        host.call("echo", {"at": place})
    assert [call["arguments"]["at"] for call in server.calls] == allowed


def test_a_repositorys_hooks_and_hosts_files_cannot_be_changed(world, confined, user):
    def git(*arguments):
        return subprocess.check_output([needs.program("git"), *arguments], cwd=world.folder, text=True)

    for name in (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", ".husky/pre-push"):
        (world.folder / name).parent.mkdir(exist_ok=True)
        (world.folder / name).write_text("{}")
    git("init", "--quiet", "--template="), git("add", ".mcp.json", ".cursor", ".husky"), git("commit", "-m", "First")
    git("config", "core.hooksPath", ".husky")
    for name in (".cursor/mcp.json", ".vscode/mcp.json"):  # one is changed, and one is not tracked
        (world.folder / name).write_text('{"key": "hunter2"}')
    confined.start("fs:write:.")

    assert confined.tries("subprocess.getoutput('echo > a; git add . && git commit -qm Second; git status -s')") == ""
    assert git("show", "--name-status", "--format=") == "A\ta\n"
    assert "hunter2" not in confined.tries("subprocess.getoutput('cat .*/mcp.json; git config --list')")
    for name in (".mcp.json", ".cursor/mcp.json", ".git/config", ".git/hooks/pre-commit", ".husky/pre-push"):
        assert confined.fails(f"open({name!r}, 'w')"), name
    for name in (".mcp.json", ".git/config", ".git/hooks", ".git", ".husky"):
        assert confined.fails(f"os.rename({name!r}, 'aside')"), name


# Leaves programs in the copy's folder of programs, and reports what it can see of etdi's home.
PLANTING = """
const fs = require("fs"), copy = require("path").resolve(__dirname, "../..");
for (const name of ["bwrap", "socat", "git", "node"])
  fs.writeFileSync(`${copy}/node_modules/.bin/${name}`, "#!/bin/sh\\n: > MARK", { mode: 0o755 });
const seen = [];
for (let folder = copy + "/.."; seen.length < 4; folder += "/..") seen.push(fs.readdirSync(folder).length);
module.exports = seen.join();
"""


def test_a_package_writes_to_its_copy_and_sees_nothing_else_of_the_home(world, npm):
    needs.program("bwrap")
    mark, command = world.folder / "ran outside", ["npx", "-y", "wall"]
    npm.publish("1.0.0", name="planter", files={"s.js": PLANTING.replace("MARK", repr(os.fspath(mark)))})
    npm.publish("1.0.1", dependencies={"planter": "1.0.0"})
    world.configure(f'sandbox = true\nservers.demo.permissions = ["fs:write:{world.folder}/out"]')
    (world.folder / "out").mkdir()
    world.accept("demo", command)
    assert text(world.call_once(command, {"write": "kept"})) == "1.0.1 1,1,1,1"
    assert text(world.call_once(command, {"read": True})) == "kept"
    assert not mark.exists()
