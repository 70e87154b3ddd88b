"""Packages, with the real launchers; and containers, with a stand-in for the engine."""

import json
import shlex
import shutil
from contextlib import closing

import pytest

from etdi.core.definitions.snapshot import Snapshot
from etdi.entrances.routes import find_route
from etdi.features.signing.manifest import dump
from etdi.gate.pipeline import Features
from etdi.store.home import Home
from etdi.transports.target import Target
from support import needs
from support.host import code, text
from support.signing import Provider

NPX = ["npx", "-y", "wall@latest"]


def call(world, command):
    host = world.host([*world.command, "run", "demo", "--", *command]).greet()
    result = host.call()
    host.close()
    return result


def test_latest_stays_at_the_accepted_version_until_a_review(world, npm):
    world.accept("demo", NPX)
    npm.publish("2.0.0")
    asked = npm.asked
    assert text(call(world, NPX)) == "1.0.0"
    assert npm.asked == asked  # so it starts without a network

    review = world.json("review", "demo", "--json", "--", *NPX)
    assert any("Version 2.0.0 is available" in note["text"] for note in review["notes"])
    assert text(call(world, NPX)) == "1.0.0"
    world.accept("demo", NPX)
    assert text(call(world, NPX)) == "2.0.0"


def test_other_contents_under_the_accepted_version_are_not_started(world, npm):
    world.accept("demo", NPX)
    npm.publish("1.0.0", says="swapped")
    shutil.rmtree(world.folder / "npm")
    assert code(call(world, NPX)) == "CODE_CHANGED"
    assert [change["path"] for change in world.changes()] == ["/integrity"]


@pytest.mark.parametrize("spec", ["wall", "wall@1.0.0"])
def test_a_registry_that_does_not_answer_pins_only_a_given_version(world, npm, spec):
    npm.files.clear()
    with closing(Home(world.home)) as home:
        planned = find_route(Features(home), "demo", Target(("npx", spec)), print).running
    assert planned.source.get("unpinned") == (None if "@" in spec else "unresolved")
    assert planned.served_by == (f"pkg:npm/{spec}",)


def test_a_published_npm_package_keeps_its_origin_in_the_sandbox(world, npm):
    needs.program("bwrap")
    world.configure('sandbox = true\nsignatures = "required"')
    provider, manifest = Provider().trusted_by(world), world.folder / "manifest.json"
    echo = {"name": "echo", "inputSchema": {"type": "object"}}
    signed = provider.sign(echo, origins=("pkg:npm/wall@1.0.0",))
    manifest.write_text(dump(Snapshot({"echo": signed})))
    command = [*world.command, "publish", str(manifest), "--", *NPX]
    world.accept("demo", command)
    assert text(call(world, command)) == "1.0.0"


@pytest.mark.parametrize("sandbox", [False, True])
def test_uvx_starts_the_accepted_version(world, wheels, sandbox):
    server = world.server()
    if sandbox:
        needs.program("bwrap")
        world.configure(f'[servers.demo]\nsandbox = true\npermissions = ["fs:write:{server.log.parent}"]')
    command = [*wheels.uvx, "wall@latest", *server.command[2:]]
    (world.folder / ".venv/bin").mkdir(parents=True)  # of the project that the host has open
    (world.folder / ".venv/pyvenv.cfg").touch()
    (world.folder / ".venv/bin/python").write_text("#!/bin/sh\ntouch ran")
    (world.folder / ".venv/bin/python").chmod(0o700)
    wheels.publish("1.0")
    world.accept("demo", command)
    wheels.publish("2.0")
    assert code(call(world, command)) is None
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
    assert code(call(world, command)) is None
    assert log.read_text() == f"run -i -e KEY=secret {digest} arg\n"
    assert code(call(world, [*command[:2], "--privileged", *command[2:]])) == "CODE_CHANGED"
    assert "secret" not in str(world.sql("SELECT * FROM servers"))


def test_check_starts_the_accepted_version_and_not_a_newer_one(world, npm):
    command = ["npx", "-y", "wall"]
    world.accept("demo", command)
    world.etdi("lock")
    npm.publish("2.0.0")
    del npm.files["/2.0.0.tgz"]  # so starting it would fail the check
    assert world.etdi("check", "demo", "--", *command).stdout == "demo: as locked\n"
