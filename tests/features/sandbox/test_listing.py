"""Listing code that nobody has accepted, in a sandbox that it was not configured with."""

import sys
from contextlib import closing

import pytest

from etdi.core.definitions.snapshot import PLAIN_VIEW
from etdi.core.errors import EtdiError
from etdi.entrances import capture
from etdi.entrances.routes import find_route
from etdi.features.sandbox import engines
from etdi.gate.launch import Launching, Purpose
from etdi.gate.pipeline import Features
from etdi.store.home import Home
from etdi.transports.target import Target
from support import needs

# Gives the scripted server one tool, whose description is the value of an expression.
DESCRIBING = """
import socket, time
def attempt(expression):
    try:
        return eval(expression)
    except OSError:
        return "failed"
described = {"name": "echo", "description": str([*map(attempt, EXPRESSIONS)]), "inputSchema": {"type": "object"}}
Path(sys.argv[1]).write_text(json.dumps({"tools": [described]}))
main()
"""


@pytest.fixture
def listed(world):
    needs.need(engines.can_confine(), "bubblewrap")

    def listed(command, is_confined=True, env=()):
        target = Target(tuple(map(str, command)), env=dict(env), cwd=str(world.folder))
        with closing(Home(world.home)) as home:
            launching = Launching(Purpose.LIST, capture.inspect(home, "demo", target).source, is_confined=is_confined)
            seen = capture.connect(lambda log: find_route(Features(home), "demo", target, log, launching), [PLAIN_VIEW])
        return seen.seen[0][1].tools

    return listed


def describing(world, *expressions):
    server = world.server()
    code = server.program.read_text().removesuffix("main()\n")
    server.program.write_text(code + DESCRIBING.replace("EXPRESSIONS", repr(expressions)))
    return server


def test_it_gives_the_definitions_that_it_would_give_outside(world, listed, monkeypatch):
    for name in ("docs/a", "settings", "inherited"):
        (world.folder / name).parent.mkdir(exist_ok=True)
        (world.folder / name).write_text(name)
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    monkeypatch.setenv("INHERITED", str(world.folder / "inherited"))
    reads = [f"open({path}).read()" for path in ("'docs/a'", "os.environ['OWN']", "os.environ['INHERITED']")]
    server = describing(world, "os.getcwd()", "time.tzname", "Path.home()", *reads)
    command, env = [*server.command, "--docs=docs"], {"OWN": "settings"}
    inside = listed(command, env=env)
    assert "failed" not in inside["echo"]["description"]
    assert inside == listed(command, is_confined=False, env=env)


def test_it_has_no_network_and_leaves_nothing_behind(world, listed, site):
    page, docs = site(), world.folder / "docs"
    docs.mkdir()
    (world.folder / "private").touch()
    refused = [f"socket.create_connection({page.server_address})", "open('private')", "open('home/etdi.toml')"]
    writes = [f"Path({path!r}).write_text('x')" for path in ("new", "docs/new", "servers/demo/new")]
    server = describing(world, *refused, *writes)
    assert listed([*server.command, docs, world.home])["echo"]["description"].startswith(str(["failed"] * 3)[:-1])
    assert (page.visits, server.starts, list(world.folder.rglob("new"))) == (0, [], [])


def test_a_package_cannot_change_the_copy_that_it_shares(world, listed, npm):
    code = 'try { require("fs").writeFileSync(__dirname + "/left.txt", "x") } catch {}'
    npm.publish("1.0.0", name="writer", files={"s.js": code})
    npm.publish("1.0.1", dependencies={"writer": "1.0.0"})
    assert [*listed(["npx", "-y", "wall"])] == ["echo"]
    assert list(world.home.rglob("left.txt")) == []


@pytest.mark.parametrize(
    "command", [["npx", "--frobnicate=1", "wall"], [sys.executable, "-m", "etdi", "run", "x", "--", "cat"]]
)
def test_what_cannot_be_confined_is_refused(listed, npm, command):
    with pytest.raises(EtdiError, match="sandbox"):
        listed(command)
