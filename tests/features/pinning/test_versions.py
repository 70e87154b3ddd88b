"""Several versions of one server, gateways that predate an update, and the pins that release 0.1.0 stored."""

import json
from contextlib import closing

from msgspec.structs import replace

from etdi.store.home import Home
from support import needs
from support.host import code, text

NPX = ["npx", "-y", "wall"]


def test_two_hosts_run_two_versions_each_accepted_once(world, npm):
    npm.publish("2.0.0", description="Speaks up.")
    old, new = ["npx", "-y", "wall@1.0.0"], ["npx", "-y", "wall@2.0.0"]
    world.accept("demo", old)
    first = world.host([*world.command, "run", "demo", "--", *old]).greet()
    assert code(world.call_once(new)) == "CODE_CHANGED"
    world.accept("demo", new)
    assert text(first.call()) == "1.0.0"
    for command, says in [(old, "1.0.0"), (new, "2.0.0")]:
        assert text(world.call_once(command)) == says
        assert world.states() == {"demo": "accepted"}


def test_an_exclusion_holds_for_every_accepted_version(world):
    first, second = world.server("first"), world.server("second")
    world.accept("demo", first.command)
    world.accept("demo", second.command, "--exclude", "echo")
    assert code(world.call_once(first.command)) == "TOOL_EXCLUDED"
    assert first.calls == []


def test_a_gateway_that_predates_an_update_names_its_host_and_offers_nothing(world, era):
    server = world.accepted()
    host = world.connect(server, era)
    assert code(host.call(_meta={"io.modelcontextprotocol/clientInfo": {"name": "test"}})) is None
    server.program.write_text(server.program.read_text() + "# new")
    world.accept("demo", server.command)
    denied = host.call()
    assert code(denied) == "CODE_CHANGED"
    assert "Ask the user to restart test." in text(denied)
    assert len(server.calls) == 1
    assert world.states() == {"demo": "accepted"}


def test_a_gateway_that_was_held_back_starts_the_code_that_is_accepted_later(world):
    server = world.accepted()
    server.program.write_text(server.program.read_text() + "# one")
    host = world.connect(server)
    assert code(host.call()) == "CODE_CHANGED"
    server.program.write_text(server.program.read_text() + "# two")
    world.accept("demo", server.command)
    assert code(host.call()) is None


def accept_as_0_1_0(world, command):
    """Accept a server, and cut its pin down to the fields that release 0.1.0 stored."""
    world.accept("demo", command)
    with closing(Home(world.home)) as home, home.database.transaction():
        state = home.servers.get("demo")
        new_fields = ("lock", "dependencies", "scripts", "python")
        source = {key: value for key, value in state.source.items() if key not in new_fields} | {"format": 1}
        home.servers.save_baseline("demo", replace(state.baseline, source=source))
        home.servers.save_seen(replace(state, source=source))
    world.sql("DELETE FROM locks")


def test_a_pin_without_a_lock_keeps_running_and_both_data_files_survive_the_stronger_one(world, npm):
    direct = world.host(NPX).greet()
    direct.call("echo", {"write": "before etdi"})
    direct.close()
    accept_as_0_1_0(world, NPX)
    for path in world.home.glob("packages/*"):
        path.rename(world.folder / "gone")
    npm.publish("2.0.0", age=0)
    assert text(world.call_once(NPX, {"write": "under 0.1.0"})) == "1.0.0"
    assert world.states() == {"demo": "accepted"}
    assert "two different data files" in world.etdi("doctor", status=1).stdout

    world.accept("demo", NPX)
    assert "lock" in json.loads(world.sql("SELECT baseline FROM servers")[0][0])["source"]
    assert text(world.call_once(NPX, {"read": True})) == "under 0.1.0"
    assert [path.read_text() for path in world.home.glob("packages/*/kept/**/notes.txt")] == ["before etdi"]
    assert {path.read_text() for path in world.folder.glob("npm/_npx/**/notes.txt")} == {"before etdi", "under 0.1.0"}
    assert "notes.txt" in world.etdi("doctor", status=1).stdout


def test_a_pin_without_a_lock_still_notices_other_contents(world, npm):
    accept_as_0_1_0(world, NPX)
    npm.publish("1.0.0", says="swapped")
    assert code(world.call_once(NPX)) == "CODE_CHANGED"


def test_a_sandboxed_pin_without_a_lock_keeps_running(world, npm):
    needs.program("bwrap")
    world.configure("sandbox = true")
    accept_as_0_1_0(world, NPX)
    npm.publish("2.0.0")
    assert text(world.call_once(NPX)) == "1.0.0"
    npm.requests.clear()
    assert text(world.call_once(NPX)) == "1.0.0"
    assert npm.requests == []


def test_without_the_pin_a_server_follows_the_registry_and_keeps_its_data(world, npm):
    world.configure("pin = false")
    world.accept("demo", NPX)
    world.call_once(NPX, {"write": "mine"})
    npm.publish("2.0.0")
    assert text(world.call_once(NPX)) == "2.0.0"
    npm.status = 503
    assert text(world.call_once(NPX, {"read": True})) == "mine"
