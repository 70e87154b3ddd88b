"""Packages, with the real launchers; and containers, with a stand-in for the engine."""

import json
import shlex

import pytest

from etdi.core.definitions.snapshot import Snapshot
from etdi.features.signing.manifest import dump
from support import needs
from support.host import code, text
from support.signing import Provider

NPX = ["npx", "-y", "wall@latest"]


def test_latest_stays_at_the_accepted_version_until_a_review(world, npm):
    world.accept("demo", NPX)
    npm.publish("2.0.0")
    asked = len(npm.requests)
    assert text(world.call_once(NPX)) == "1.0.0"
    assert len(npm.requests) == asked  # so it starts without a network

    review = world.json("review", "demo", "--json", "--", *NPX)
    assert any("Version 2.0.0 is available" in note["text"] for note in review["notes"])
    assert text(world.call_once(NPX)) == "1.0.0"
    world.accept("demo", NPX)
    assert text(world.call_once(NPX)) == "2.0.0"


def test_a_published_npm_package_keeps_its_origin_in_the_sandbox(world, npm):
    needs.program("bwrap")
    world.configure('sandbox = true\nsignatures = "required"')
    provider, manifest = Provider().trusted_by(world), world.folder / "manifest.json"
    echo = {"name": "echo", "description": "Speaks.", "inputSchema": {"type": "object"}}
    signed = provider.sign(echo, origins=("pkg:npm/wall@1.0.0",))
    manifest.write_text(dump(Snapshot({"echo": signed})))
    command = [*world.command, "publish", str(manifest), "--", *NPX]
    world.accept("demo", command)
    assert text(world.call_once(command)) == "1.0.0"


@pytest.mark.parametrize("sandbox", [False, True])
def test_uvx_starts_the_accepted_version(world, index, sandbox):
    server = world.server()
    if sandbox:
        needs.program("bwrap")
        world.configure(f'[servers.demo]\nsandbox = true\npermissions = ["fs:write:{server.log.parent}"]')
    command = [index.uvx, "wall@latest", *server.command[2:]]
    (world.folder / ".venv/bin").mkdir(parents=True)  # of the project that the host has open
    (world.folder / ".venv/pyvenv.cfg").touch()
    (world.folder / ".venv/bin/python").write_text("#!/bin/sh\ntouch ran")
    (world.folder / ".venv/bin/python").chmod(0o700)
    world.accept("demo", command)
    index.publish("2.0")
    assert code(world.call_once(command)) is None
    assert {start["env"] for start in server.starts} == {"1.0"}
    assert not (world.folder / "ran").exists()
    assert world.json("review", "demo", "--json", "--", *command)["source"]["version"] == "2.0"


def test_a_container_is_started_by_the_accepted_digest(world):
    server, engine, image, log = world.server(), *(world.folder / name for name in ("docker", "image.json", "runs"))
    engine.write_text(
        f'#!/bin/sh\n[ "$1" = image ] && exec cat {image}\necho "$@" >{log}\n{shlex.join(server.command)}'
    )
    engine.chmod(0o700)
    command, digest = [str(engine), "run", "-i", "-e", "KEY=secret", "acme/wall", "arg"], f"acme/wall@sha256:{'1' * 64}"
    image.write_text(json.dumps([{"RepoDigests": [digest]}]))
    world.accept("demo", command)
    image.write_text(image.read_text().replace("1", "2"))
    assert code(world.call_once(command)) is None
    assert log.read_text() == f"run -i -e KEY=secret {digest} arg\n"
    assert code(world.call_once([*command[:2], "--privileged", *command[2:]])) == "CODE_CHANGED"
    assert "secret" not in str(world.sql("SELECT * FROM servers"))


def test_check_starts_the_accepted_version_and_not_a_newer_one(world, npm):
    command = ["npx", "-y", "wall"]
    world.accept("demo", command)
    world.etdi("lock")
    npm.publish("2.0.0")
    del npm.files["/wall/-/wall-2.0.0.tgz"]  # so starting it would fail the check
    assert world.etdi("check", "demo", "--", *command).stdout == "demo: as locked\n"
