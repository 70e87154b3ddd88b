"""Wherever `protect` or `unprotect` is killed, each file is whole, and running it again finishes the job."""

import itertools
import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the files are placed as on Linux")

FILES = {
    ".cursor/mcp.json": '// mine\n{"mcpServers": {"a": {"command": "a", "env": {"KEY": "a-secret"}}}}',
    ".dsh/profiles/web/cordis.patch.yml": "- config:\n    serverName: b\n    command: b\n",
}
NEVER = 10**6


@pytest.fixture
def run(machine):
    command, pipe = [sys.executable, "-P", Path(__file__).with_name("mortal.py")], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=machine.project, env=machine.env) as mortal:

        def run(verb, steps=NEVER):
            print(json.dumps([steps, *machine.world.command[1:], verb, "--yes"]), file=mortal.stdin, flush=True)
            return int(mortal.stdout.readline())

        yield run


def reset(machine):
    for folder in (machine.user, machine.world.home):
        shutil.rmtree(folder)
        folder.mkdir(mode=0o700)
    machine.world.configure('confirm = "none"\n')
    for name, text in FILES.items():
        machine.write(name, text)
    return files(machine.user)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def dsh_servers(machine):
    return list(tomllib.loads((machine.world.home / "etdi.toml").read_text()).get("servers", ()))


@pytest.mark.parametrize("verb", ["protect", "unprotect"])
def test_kill_at_each_point(machine, world, run, verb):
    plain = reset(machine)
    assert run("protect") == 0
    wrapped, bundle = files(machine.user), machine.user / ".dsh/profiles/node_modules"
    for steps in itertools.count():
        reset(machine)
        assert verb == "protect" or run("protect") == 0
        if run(verb, steps) != -9:
            break
        now = files(machine.user)
        assert all(now.get(path) in (plain.get(path), wrapped[path]) for path in wrapped if bundle not in path.parents)
        if machine.user / ".dsh/cordis.patch.yml" in now:  # DSH does not start with these rows and no Bundle
            assert all(path in now for path in wrapped)
        if b'"run"' in now[machine.user / ".dsh/profiles/web/cordis.patch.yml"]:
            assert dsh_servers(machine) == ["b"]

        if verb == "protect":
            assert (run("protect"), files(machine.user)) == (0, wrapped)
            records = [json.loads(record) for (record,) in world.sql("SELECT record FROM audit")]
            assert {name for record in records for name in record["servers"]} == {"a", "b"}
        assert (run("unprotect"), files(machine.user), dsh_servers(machine)) == (0, plain, [])
        assert files(world.home / "protected") == {}
    assert steps > 8
