"""The reference servers at work in the sandbox, for the current user and, under root, for an ordinary one too."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from support import needs
from support.host import text
from support.world import World

NOBODY = 65534


@pytest.fixture(params=["current user", "ordinary user"])
def machine(request):
    """A world, the Python that it runs, and a function that starts a confined server."""
    needs.program("bwrap")
    with tempfile.TemporaryDirectory() as name:
        world, python = World(Path(name).resolve()), sys.executable
        if request.param == "ordinary user":
            python = _as_nobody(world)

        def start(command, *permissions):
            world.configure(f"[servers.demo]\nsandbox = true\npermissions = {json.dumps(permissions)}")
            if python != sys.executable:
                subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", world.folder], check=True)
            world.accept("demo", command)
            return world.host([*world.command, "run", "demo", "--", *command], cwd=world.folder).greet()

        (world.folder / "work").mkdir()
        yield world.folder / "work", python, start
        world.close()


def _as_nobody(world):
    """Root's own Python may be closed to others, so the system's is given the same packages."""
    system = f"/usr/bin/python{sysconfig.get_python_version()}"
    if os.geteuid() or not shutil.which(system) or not shutil.which("setpriv"):
        pytest.skip(f"needs root, setpriv and {system}")
    subprocess.run([system, "-m", "venv", "--without-pip", world.folder / "venv"], check=True)
    (site,) = world.folder.glob("venv/lib/*/site-packages")
    (site / "shared.pth").write_text(f"{sysconfig.get_path('purelib')}\n{needs.ROOT / 'src'}\n")
    python = str(world.folder / "venv/bin/python")
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", f"HOME={world.folder}"]
    if subprocess.run([*user, "test", "-r", needs.ROOT / "src"]).returncode:
        pytest.skip("needs a checkout that others can read")
    world.command = [*user, python, "-m", "etdi", "--home", str(world.home)]
    return python


def test_the_filesystem_server(machine):
    folder, _, start = machine
    entry = needs.npm_package("@modelcontextprotocol/server-filesystem") / "dist/index.js"
    (folder.parent / "private").write_text("hunter2")
    host = start(["node", str(entry), str(folder.parent)], f"fs:write:{folder}")
    host.call("write_file", {"path": f"{folder}/a.txt", "content": "written"})
    assert (folder / "a.txt").read_text() == "written"
    assert "ENOENT" in text(host.call("read_text_file", {"path": f"{folder.parent}/private"}))


def test_the_git_server(machine):
    folder, python, start = machine
    subprocess.run([needs.program("git"), "init", "--quiet", folder], check=True)
    (folder / "a.txt").touch()
    host = start([python, "-m", "mcp_server_git", "--repository", str(folder)], f"fs:write:{folder}")
    host.call("git_add", {"repo_path": str(folder), "files": ["a.txt"]})
    host.call("git_commit", {"repo_path": str(folder), "message": "From the sandbox"})
    assert "From the sandbox" in text(host.call("git_log", {"repo_path": str(folder)}))


def test_the_fetch_server(machine, site, srt):
    _, python, start = machine
    granted, other = site(), site()
    host = start(
        [python, "-m", "mcp_server_fetch", "--ignore-robots-txt", "--allow-private-ips"], f"net:{granted.address}"
    )
    assert "a fjord" in text(host.call("fetch", {"url": f"http://{granted.address}", "raw": True}))
    assert "403" in text(host.call("fetch", {"url": f"http://{other.address}", "raw": True}))
    assert other.visits == 0
