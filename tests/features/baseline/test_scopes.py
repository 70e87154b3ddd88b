from support.host import code
from support.world import tool


def test_scope_server_blocks_every_tool_for_any_change(world, era):
    world.configure('[servers.demo]\nscope = "server"')
    server, other = world.accepted(), world.accepted("other")
    host = world.connect(server, era)
    assert code(host.call()) is None
    server.set(prompts=[{"name": "new"}])
    assert (code(host.call()), len(server.calls)) == ("BASELINE_DRIFT", 1)
    assert code(world.connect(other).call()) is None


def test_scope_all_blocks_for_a_server_that_is_changed_added_or_removed(world):
    world.configure('scope = "all"\n[servers.apart]\nscope = "tool"')
    server, other = world.accepted(), world.accepted("other")
    host, apart = world.connect(server), world.connect(world.accepted("apart"))

    def change():
        other.set(tools=[tool(description="New.")])
        world.connect(other)

    for disturb in (change, lambda: world.connect(world.server("third")), lambda: world.etdi("forget", "third")):
        server.log.write_bytes(b"")
        disturb()
        assert (code(host.call()), server.calls, code(apart.call())) == ("BASELINE_DRIFT", [], None)
        world.accept_all()
        assert code(host.call()) is None


def test_a_removal_is_shown_as_a_change(world):
    world.configure('scope = "all"')
    world.accepted()
    world.accepted("other")
    world.etdi("forget", "other")
    status = world.json("status", "--json")
    assert (status["removed"], [server["blocked_by"] for server in status["servers"]]) == (["other"], [["other"]])
    assert [(c["server"], c["kind"], c["old"], c["new"]) for c in world.changes()] == [
        ("other", "server", {"tools": ["echo"]}, None)
    ]
    assert "other: removed" in world.etdi("review", input="y\n").stdout
    assert world.changes() == []


def test_a_configured_server_that_never_ran_counts_under_all(world):
    server = world.accepted()
    world.configure('scope = "all"\n[servers.later]\ncommand = ["x"]')
    assert (code(world.connect(server).call()), server.calls) == ("BASELINE_DRIFT", [])


def test_lockdown_accepts_only_the_whole_snapshot_and_asks_for_every_call(world):
    world.configure('profile = "lockdown"')
    server = world.server()
    host = world.connect(server)
    fingerprint = world.json("review", "demo", "--json")["fingerprint"]
    assert "whole snapshot" in world.etdi("accept", "demo", "--fingerprint", fingerprint, status=2).stderr
    assert code(host.call()) == "BASELINE_MISSING"
    world.accept_all()
    assert (code(host.call()), server.calls) == ("APPROVAL_REQUIRED", [])
    assert [record["event"] for record in world.audit("--tool", "echo")] == ["denied", "approval-required"]
