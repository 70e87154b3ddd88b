"""The gate stays shut, nothing accepted is lost, and no dispatched call lacks its record."""

import os
import random
import resource
import subprocess
import sys
from contextlib import suppress

import psutil

from etdi.core.errors import StoreError
from etdi.store.database import Schema
from etdi.store.sqlite import Sqlite
from support import needs
from support.host import code, text
from support.world import eventually, tool


def test_kill_under_load(world):
    server, chance = world.accepted(), random.Random(1)
    for _ in range(5):
        host, wanted = world.connect(server), len(server.calls) + chance.randrange(5, 60)
        for _ in range(300):
            host.start_call()
        eventually(lambda: len(server.calls) >= wanted)  # noqa: B023
        host.process.kill()
        host.process.wait()
        assert len(world.audit("--event", "allowed")) >= len(server.calls)
    world.etdi("audit", "verify")
    assert code(world.connect(server).call()) is None


# Runs etdi, and kills it before the Nth statement that it sends to the store.
DIE_AT_STATEMENT = """
import os, signal, sys
from etdi.store.sqlite import Sqlite
run, left = Sqlite._run, int(sys.argv.pop(1))
def counted(*arguments):
    global left
    left -= 1
    if left < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return run(*arguments)
Sqlite._run = counted
"""


def test_kill_throughout_an_acceptance(world):
    first, second = world.accepted("first"), world.accepted("second")
    for server in (first, second):
        server.set(tools=[tool(description="New.")])
        world.connect(server).close()
    before = world.sql("SELECT * FROM servers"), world.sql("SELECT * FROM audit")
    arguments = [*world.command[1:], "accept", "--fingerprint", world.json("status", "--json")["fingerprint"]]
    script, deaths = DIE_AT_STATEMENT + "from etdi.ui.cli import main; main()", 0
    while subprocess.run([sys.executable, "-c", script, str(3 * deaths), *arguments]).returncode == -9:
        if (world.sql("SELECT * FROM servers"), world.sql("SELECT * FROM audit")) != before:
            break  # it was killed after its commit, so all must be there
        deaths += 1
    assert (deaths > 5, world.states()) == (True, {"first": "accepted", "second": "accepted"})
    assert len(world.audit("--event", "accepted")) == 4


def test_kill_at_each_point_of_a_migration(tmp_path):
    steps = (
        ("CREATE TABLE t (a TEXT)", "INSERT INTO t VALUES ('kept')"),
        ("ALTER TABLE t ADD b TEXT", "UPDATE t SET b = a"),
    )
    path, old, new = tmp_path / "etdi.db", Schema("t", steps[:1]), Schema("t", steps)
    script = f"""{DIE_AT_STATEMENT}
from pathlib import Path
from etdi.store.database import Schema
Sqlite(Path({str(path)!r})).run({new!r}, "SELECT 1")"""
    deaths = 0
    with suppress(StoreError):  # the old version refuses the new format, once that is whole
        while Sqlite(path).run(old, "SELECT * FROM t") == [("kept",)]:
            assert subprocess.run([sys.executable, "-c", script, str(deaths)]).returncode == -9
            deaths += 1
    assert (deaths > 6, Sqlite(path).run(new, "SELECT * FROM t")) == (True, [("kept", "kept")])


def test_a_store_that_cannot_grow(world):
    server = world.accepted()
    host = world.connect(server)
    host.call()
    gateway = psutil.Process(host.process.pid)
    needs.need(hasattr(gateway, "rlimit"), "Linux")
    gateway.rlimit(resource.RLIMIT_FSIZE, (1024, resource.RLIM_INFINITY))
    denied = host.call()
    assert (code(denied), "etdi.db" in text(denied), len(server.calls)) == ("GATEWAY_ERROR", True, 1)
    gateway.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert code(host.call()) is None
    host.close()
    assert len(world.audit("--event", "allowed")) == len(world.audit("--event", "executed")) == 2
    world.etdi("audit", "verify")


def test_a_full_disk(world):
    server = world.accepted()
    copy = f'cp -a {world.folder}/saved/. {world.home} && exec "$@"'
    subprocess.run(["cp", "-a", world.home, world.folder / "saved"], check=True)
    small = [
        needs.program("bwrap"),
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(2**19),
        "--tmpfs",
        world.home,
        "sh",
        "-c",
        copy,
        "sh",
    ]
    host = world.host([*small, *world.command, "run", "demo", "--", *server.command]).greet()
    allowed = 0
    while code(result := host.call()) is None:
        allowed += 1
    assert (code(result), "disk is full" in text(result), len(server.calls)) == ("GATEWAY_ERROR", True, allowed)


def test_a_home_that_cannot_be_entered_is_not_taken_for_one_without_rules(world):
    server = world.accepted()
    (world.home / "policies").mkdir()
    (world.home / "policies" / "none.cedar").write_text("forbid (principal, action, resource);")
    powerless = [] if os.geteuid() else [needs.program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    host = world.host([*powerless, *world.command, "run", "demo", "--", *server.command]).greet()
    assert code(host.call()) == "POLICY_DENIED"
    world.home.chmod(0o600)
    denied = host.call()
    world.home.chmod(0o700)
    assert (code(denied), "Permission denied" in text(denied), server.calls) == ("GATEWAY_ERROR", True, [])


def test_a_read_only_home(world):
    server = world.accepted()
    read_only = [needs.program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", world.home, world.home]
    denied = world.host([*read_only, *world.command, "run", "demo", "--", *server.command]).greet().call()
    assert (code(denied), "read-only" in text(denied), server.calls) == ("GATEWAY_ERROR", True, [])
    assert code(world.connect(server).call()) is None
