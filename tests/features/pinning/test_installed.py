"""etdi pins what the launcher would start, where that is installed and a registry has a package of the same name."""

import json
import subprocess
from pathlib import Path

import pytest

from etdi.features.pinning.rules import CodePin
from support import registries
from support.host import code


def package(version):
    manifest = json.dumps({"name": "wall", "version": version, "bin": "s.js"})
    return {"package.json": "{}", "node_modules/wall/package.json": manifest, "node_modules/wall/s.js": ""}


def install_tool(index, folder, monkeypatch):
    """Install the user's own `wall` 0.5 as a tool. A run of any of its code would leave the returned file."""
    monkeypatch.setenv("UV_TOOL_BIN_DIR", str(folder / "bin"))
    wheel = folder / "wall-0.5-py3-none-any.whl"
    wheel.write_bytes(registries.wheel("wall", "0.5"))
    subprocess.run([Path(index.uvx).with_name("uv"), "tool", "install", "-q", wheel], check=True)
    (site,) = folder.glob("uv-tools/wall/lib/*/site-packages")
    return site


def test_uvx_starts_the_installed_tool_and_not_the_indexs(world, index, monkeypatch):
    site, server = install_tool(index, world.folder, monkeypatch), world.server()
    command = [index.uvx, "wall", *server.command[2:]]
    world.accept("demo", command)
    assert code(world.call_once(command)) is None
    assert ({start["env"] for start in server.starts}, index.requests) == ({"0.5"}, [])
    with (site / "wall/__init__.py").open("a") as module:
        module.write("# changed")
    assert code(world.call_once(command)) == "CODE_CHANGED"


def test_uv_decides_whether_the_installed_tool_fits(disk, index, monkeypatch):
    site = install_tool(index, disk.folder, monkeypatch)
    (site / "mark.pth").write_text(f"import pathlib; pathlib.Path({str(disk.folder / 'ran')!r}).touch()")
    for words in ("wall", "wall==0.5", "--from 'wall<1' wall"):
        assert disk.pin(f"{index.uvx} {words}").root == str(site / "wall")
    for words in ("wall@latest", "wall==1.0", "--isolated wall", "--with other wall", f"-i {index.url}/other wall"):
        assert disk.find(f"{index.uvx} {words}").request.name == "wall", words
    assert disk.pin(f"{index.uvx} --with ./folder wall").unpinned == "launcher"
    assert (index.requests, (disk.folder / "ran").exists()) == ([], False)
    assert disk.find(f"{index.uvx} wall", CodePin(2, request="wall", version="1.0", lock="a")).request


@pytest.mark.parametrize(
    ("line", "is_local"),
    [
        ("bunx wall", True),
        ("bun x wall", True),
        ("bunx wall@latest", False),
        ("pnpm dlx wall", False),
        ("npx wall@1.2.0", True),
        ("npx wall@^1", True),
        ("npx wall@^2", False),
        ("npx wall@next", False),
    ],
)
def test_a_runner_prefers_the_projects_package_as_it_would_alone(disk, npm, line, is_local):
    disk.write(package("1.2.0"))
    found = disk.find(line)
    assert ("s.js" in found.pin.files, found.request is None, npm.requests) == (is_local, is_local, [])


def test_bunx_prefers_a_program_in_the_project_or_on_the_path(disk):
    disk.write({"node_modules/.bin/near": "#!/bin/sh", "bin/far": "\0"})
    assert (disk.pin("bunx near").entry, disk.pin("bunx near").unpinned) == (
        str(disk.folder / "node_modules/.bin/near"),
        "launcher",
    )
    assert disk.pin("bunx far", PATH=str(disk.folder / "bin")).entry == str(disk.folder / "bin/far")


def test_an_accepted_release_is_not_replaced_by_the_projects_package(disk):
    disk.write(package("1.0.0"))
    assert disk.find("npx wall", CodePin(2, request="wall", version="1.0.0", lock="a")).request


def test_a_package_in_another_project_is_unpinned(disk):
    disk.write(package("1.0.0"))
    assert disk.pin("npx --prefix elsewhere wall").unpinned == "option"


def test_pipx_runs_a_file_of_that_name(disk):
    assert disk.find("pipx run wall", PATH="").request
    disk.write({"wall": "print()", "__pypackages__/3.11/lib/bin/other": ""})
    assert list(disk.pin("pipx run wall").files) == ["wall"]
    assert disk.pin("pipx run other").unpinned == "launcher"
