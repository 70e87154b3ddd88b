import json
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from support.host import code, text
from support.world import World, eventually, tool


def test_each_decision_is_recorded_and_arguments_only_as_a_digest(world):
    host = world.connect(world.accepted())
    host.call(arguments={"password": "hunter2"})
    host.call(arguments={"result": {"content": [], "isError": True}})
    host.call("never")
    host.close()
    records = world.audit()
    assert [(record["event"], record["tool"], record["code"]) for record in records] == [
        ("accepted", None, None),
        ("allowed", "echo", None),
        ("executed", "echo", None),
        ("allowed", "echo", None),
        ("error", "echo", None),
        ("denied", "never", "TOOL_UNKNOWN"),
    ]
    assert records[2]["call"] == records[1]["seq"]
    assert records[1]["arguments_digest"] != records[3]["arguments_digest"]
    assert not any(b"hunter2" in path.read_bytes() for path in world.home.glob("etdi.db*"))


def test_arguments_are_recorded_for_a_user_who_opts_in(world):
    world.configure("audit_arguments = true")
    world.connect(world.accepted()).call(arguments={"a": "\ud800"})
    assert world.audit("--event", "allowed")[0]["arguments"] == {"a": "\ud800"}


def test_allowed_is_stored_before_dispatch(world):
    server = world.accepted()
    host = world.connect(server)
    host.call()
    host.start_call(arguments={"sleep": 30})
    eventually(lambda: len(server.calls) == 2)
    host.process.kill()
    assert len(world.audit("--event", "allowed")) == 2
    world.etdi("audit", "verify")


def test_no_record_no_call(world):
    server = world.accepted()
    host = world.connect(server)
    with closing(sqlite3.connect(world.home / "etdi.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        denied = host.call()
    assert (code(denied), "locked" in text(denied), server.calls) == ("GATEWAY_ERROR", True, [])
    assert code(host.call()) is None


def test_audit_shows_the_newest_100_filters_and_follows(world):
    host = world.connect(world.accepted())
    for number in range(120):
        host.call(f"t{number}")
    assert [json.loads(line)["tool"] for line in world.etdi("audit").stdout.splitlines()] == [
        f"t{n}" for n in range(20, 120)
    ]
    assert [record["tool"] for record in world.audit("--tool", "t1", "--tool", "t2", "--code", "TOOL_UNKNOWN")] == [
        "t1",
        "t2",
    ]
    assert (len(world.audit("--since", "1h")), world.audit("--since", "2999-01-01"), world.audit("--server", "x")) == (
        121,
        [],
        [],
    )
    with subprocess.Popen(
        [*world.command, "audit", "--follow", "--event", "accepted", "--event", "executed"], stdout=subprocess.PIPE
    ) as follow:
        follow.stdout.readline()
        host.call()
        assert json.loads(follow.stdout.readline())["event"] == "executed"
        follow.terminate()


@pytest.mark.parametrize(
    ("damage", "found"),
    [
        ("UPDATE audit SET record = replace(record, 'allowed', 'denied') WHERE seq = 2", "record 2 was edited"),
        ("DELETE FROM audit WHERE seq = 1", "record 1 is missing"),
        ("DELETE FROM audit WHERE seq = 3", "record 3 is missing"),
        ("DELETE FROM audit WHERE seq = 5", "record 5 is missing"),
    ],
)
def test_verify_finds_an_edited_or_missing_record_also_after_more_calls(world, damage, found):
    server = world.accepted()
    host = world.connect(server)
    host.call()
    host.call()
    host.close()
    assert "5 records" in world.etdi("audit", "verify").stdout
    world.sql(damage)
    assert found in world.etdi("audit", "verify", status=1).stdout
    world.connect(server).call()
    assert found in world.etdi("audit", "verify", status=1).stdout


def test_many_gateways_share_a_new_store(world):
    servers = [world.server(f"s{number}") for number in range(5)]
    hosts = [world.connect(server, greet=False) for server in servers]
    assert [code(host.call()) for host in hosts] == ["BASELINE_MISSING"] * 5
    world.accept_all()
    calls = [(host, host.start_call()) for _ in range(40) for host in hosts]
    assert {code(host.response(call)["result"]) for host, call in calls} == {None}
    world.close()
    assert len(world.audit("--event", "allowed")) == len(world.audit("--event", "executed")) == 200
    world.etdi("audit", "verify")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE servers SET baseline = replace(baseline, 'Repeats', 'POISON')",
        "UPDATE servers SET baseline = replace(baseline, '[\"risky\"]', '[]')",
        "UPDATE servers SET baseline = '{'",
        "UPDATE servers SET baseline = x'ff00'",
        "UPDATE servers SET baseline = (SELECT baseline FROM servers WHERE name = 'other')",
    ],
)
def test_a_baseline_that_fails_verification_denies_until_it_is_reviewed(world, damage):
    server = world.server(tools=[tool(), tool("risky")])
    world.accept("demo", server.command, "--exclude", "risky")
    world.accept("other", server.command)
    world.sql(damage)
    stored = world.sql("SELECT baseline FROM servers")
    host = world.connect(server)
    assert (host.tools(), code(host.call()), server.calls) == ([], "BASELINE_INVALID", [])
    assert (world.states()["demo"], world.sql("SELECT baseline FROM servers")) == ("invalid", stored)
    world.accept()
    assert code(host.call()) is None


def test_with_a_damaged_store_the_gateway_starts_denies_and_destroys_nothing(world, era):
    server = world.accepted()
    path = world.home / "etdi.db"
    whole, damaged = path.read_bytes(), b"no database at all" * 500
    path.write_bytes(damaged)
    host = world.connect(server, era)
    denied = host.call()
    assert (host.tools(), code(denied), "not a database" in text(denied)) == ([], "GATEWAY_ERROR", True)
    assert "etdi.db" in world.etdi("status", status=2).stderr
    assert (server.calls, path.read_bytes()) == ([], damaged)

    (world.home / "restored").write_bytes(whole)
    (world.home / "restored").replace(path)
    assert code(host.call()) is None


def test_a_store_that_is_deleted_under_a_gateway_denies(world):
    server = world.accepted()
    host = world.connect(server)
    host.call()
    for path in sorted(world.home.glob("etdi.db*"), reverse=True):
        path.unlink()
    assert (code(host.call()), len(server.calls)) == ("BASELINE_MISSING", 1)


def test_a_store_of_a_newer_format_is_refused(world):
    server = world.accepted()
    world.sql("UPDATE formats SET version = 99 WHERE name = 'servers'")
    assert "upgrade etdi" in text(world.connect(server).call())
    assert server.calls == []


def test_the_home_is_private(tmp_path):
    world = World(tmp_path)
    shutil.rmtree(world.home)
    world.connect(world.server()).close()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (world.home, world.home / "etdi.db")] == [0o700, 0o600]
