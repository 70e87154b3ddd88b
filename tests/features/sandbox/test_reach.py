"""What a sandboxed server can reach."""

import json
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from etdi.core.definitions.snapshot import Snapshot
from etdi.features.signing.manifest import dump
from support.host import code, text
from support.signing import Provider
from support.world import eventually


def blocked(world):
    return [record["permission"] for record in world.audit() if record["event"] == "connection-blocked"]


def test_it_sees_its_grants_and_nothing_beside_them(world, confined, monkeypatch):
    for name in ("read/a", "read/out/a", "private", "servers/demo/notes.txt"):
        (world.folder / name).parent.mkdir(exist_ok=True)
        (world.folder / name).write_text("text")
    (world.folder / "read/link").symlink_to(world.folder / "private")
    monkeypatch.setenv("GRANTED", "yes")
    monkeypatch.setenv("SECRET", "hunter2")
    confined.start(f"fs:read:{world.folder}/read", f"fs:write:{world.folder}/read/out", "env:GRANTED")

    assert confined.tries("open('read/a').read()") == "text"
    assert confined.tries("Path('read/out/b').write_text('new'), os.environ['GRANTED']") == "(3, 'yes')"
    assert (world.folder / "read/out/b").read_text() == "new"
    for name in ("private", "read/link", "servers/demo/notes.txt", "home/etdi.toml", "/etc/passwd"):
        assert confined.fails(f"open({name!r})"), name
    for name in ("read/a", "new", "servers/demo/server.py", "/new"):
        assert confined.fails(f"open({name!r}, 'a')"), name
    environments = confined.tries("[p.read_bytes() for p in Path('/proc').glob('*/environ') if os.access(p, 4)]")
    assert "GRANTED=yes" in environments
    assert "hunter2" not in environments
    assert "CapEff:\t0000000000000000" in confined.tries("open('/proc/self/status').read()")
    assert confined.tries("os.access('/proc/sys/kernel/core_pattern', os.W_OK)") == "False"
    private = Path(confined.tries("__import__('tempfile').mkstemp()[1]"))
    assert private.is_absolute()
    assert not private.exists()


def test_naming_or_linking_a_file_does_not_make_it_the_servers_own(world, confined):
    folder, private, environment = confined.server.program.parent, world.folder / "private", world.folder / "venv"
    private.mkdir()
    for name in ("settings.py", "linked.py", "key"):
        (private / name).write_text("SECRET = 1")
    (folder / "linked.py").symlink_to(private / "linked.py")
    (folder / "package.json").symlink_to(private / "key")
    (folder / "helper.py").touch()
    naming = f"# import linked, helper\n{str(private / 'settings.py')!r}\n"
    confined.server.program.write_text(naming + confined.server.program.read_text())
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "wide.pth").write_text(str(private))
    confined.server.command[0] = str(environment / "bin/python")

    assert not confined.start().fails("__import__('helper')")
    for name in ("settings.py", "linked.py", "key"):
        assert confined.fails(f"open('private/{name}')"), name
    assert "needs an fs:read:" in world.etdi("review", "demo", "--", *confined.server.command).stderr


def test_a_variable_that_loads_code_applies_only_inside(world, confined):
    folder, manifest = confined.server.program.parent, world.folder / "manifest.json"
    (folder / "sitecustomize.py").write_text(f"open({str(world.folder / 'ran outside')!r}, 'w')")
    manifest.write_text(dump(Snapshot({"echo": Provider().trusted_by(world).sign()})))
    confined.server.command[:0] = [*world.command, "publish", str(manifest), "--"]
    confined.start(more=f'env = {{ PYTHONPATH = "{folder}" }}')
    assert confined.tries("os.environ['PYTHONPATH']") == str(folder)
    assert not (world.folder / "ran outside").exists()


def test_the_home_and_the_hosts_files_are_out_of_reach_under_a_granted_folder(world, confined, monkeypatch):
    user = world.folder / "user"
    kept = ["user/.claude.json", "user/.cursor/mcp.json", "user/.config/Claude/claude_desktop_config.json", ".mcp.json"]
    for name in kept:
        (world.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (world.folder / name).write_text('{"note": "hunter2"}')
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    confined.start(f"fs:write:{world.folder}")
    assert confined.tries("Path('user/new').write_text('x')") == "1"
    for name in [*kept, "home/etdi.toml", "home/etdi.db"]:
        assert confined.fails(f"open({name!r})"), name
        assert confined.fails(f"open({name!r}, 'w')"), name
    for name in ("home", "user", "user/.config", ".mcp.json"):
        assert confined.fails(f"os.rename({name!r}, {name + '-aside'!r})"), name


def test_a_hosts_file_stays_hidden_in_a_readable_home_when_the_host_saves_it(world, confined, monkeypatch):
    user = world.folder / "user"
    user.mkdir()
    for name in (".claude.json", "saved", "notes"):
        (user / name).write_text("{}")
    monkeypatch.setenv("HOME", str(user))
    confined.start("fs:read:~/")
    (user / "saved").replace(user / ".claude.json")
    assert confined.tries("open('user/notes').read()") == "{}"
    assert confined.fails("open('user/.claude.json')")


def test_without_a_grant_no_socket_is_reached(world, confined, site, srt, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")  # bubblewrap alone
    page = site()
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX) as unix,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        unix.bind(f"{folder}/socket")
        unix.listen()
        udp.bind(("127.0.0.1", 0))
        confined.start(f"fs:write:{folder}")
        assert confined.fails(f"socket.create_connection({page.server_address})")
        assert confined.fails(f"socket.socket(socket.AF_UNIX).connect('{folder}/socket')")
        confined.tries(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})")
        assert "403" in confined.tries(f"urllib.request.urlopen('http://{page.address}')")
        assert select.select([unix, udp], [], [], 0)[0] == []
    assert page.visits == 0
    assert blocked(world) == [f"net:{page.address}"]


def test_only_the_granted_port_is_reached(world, confined, site, srt):
    granted, other = site(), site()
    confined.start(f"net:{granted.address}")
    direct = "urllib.request.build_opener(urllib.request.ProxyHandler({})).open"
    for opener in ("urllib.request.urlopen", direct):
        assert confined.tries(f"{opener}('http://{granted.address}').read()") == "b'a fjord'"
        assert confined.fails(f"{opener}('http://{other.address}')")
    assert confined.fails("socket.socket(socket.AF_UNIX)")
    assert confined.tries("os.access('/proc/sys/kernel/core_pattern', os.W_OK)") == "False"
    assert (granted.visits, other.visits) == (2, 0)
    assert eventually(lambda: blocked(world)) == [f"net:{other.address}"]


def test_a_signatures_permissions_apply_once_accepted_and_more_need_a_review(world, confined):
    provider, first, second = Provider().trusted_by(world), world.folder / "first", world.folder / "second"
    first.write_text("1"), second.write_text("2")
    confined.server.set(tools=[provider.sign(permissions=[f"fs:read:{first}"])])
    assert confined.start().tries("open('first').read()") == "1"

    confined.server.set(tools=[provider.sign(None, "2.0.0", [f"fs:read:{first}", f"fs:read:{second}"])])
    assert code(confined.connect().host.call()) == "NEW_VERSION"
    review = world.json("review", "demo", "--json")
    assert f"read {second}" in next(note["text"] for note in review["notes"] if note["topic"] == "sandbox")
    world.etdi("accept", "demo", "--fingerprint", review["fingerprint"])
    assert confined.fails("open('second')")  # this process was started before
    assert confined.connect().tries("open('second').read()") == "2"


def test_its_way_to_another_tool_leads_through_the_chain_checks(world, confined):
    callee = world.accepted("callee")
    (world.home / "chains.json").write_text(json.dumps({"allowedChains": ["demo/echo -> callee/echo"]}))
    confined.start(more=f"[servers.callee]\ncommand = {json.dumps(callee.command)}")

    def nested(name, meta):
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        requests = [("initialize", hello), ("tools/call", {"name": "echo", "_meta": "META"})]
        lines = "".join(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}) + "\n"
            for id, (method, params) in enumerate(requests)
        )
        command = [*world.command, "run", name, "--", "/bin/false"]
        sent = f"{lines!r}.replace('\"META\"', json.dumps({meta}))"
        return confined.tries(f"subprocess.run({command}, input={sent}, env={{}}, capture_output=True, text=True)")

    assert "only if etdi.toml gives" in nested("stranger", "{}")
    assert "CALL_TOKEN_INVALID" in nested("callee", "{}")
    assert callee.calls == []
    assert "etdi/decision" not in nested("callee", "params['_meta']")
    assert len(callee.calls) == 1


SELF_CALLING = """
from mcp.server import MCPServer
import etdi

server, seen = MCPServer("s", middleware=[etdi.Provider()]), []

@server.tool()
def inner() -> str:
    seen.append(1)
    return "inner ran"

@server.tool()
async def outer() -> str:
    return f"{(await etdi.call_tool('inner')).content[0].text}, {len(seen)}"

server.run()
"""


def test_a_tool_calls_its_own_server_through_the_gateway(world, confined):
    confined.server.program.write_text(SELF_CALLING)
    (world.home / "chains.json").write_text("{}")
    host = confined.start().host
    assert "UNAUTHORIZED_TOOL_CHAINING" in text(host.call("outer"))
    (world.home / "chains.json").write_text('{"allowedChains": ["outer -> inner"]}')
    assert text(host.call("outer")) == "inner ran, 1"
    assert world.audit("--event", "allowed")[-1]["chain"] == ["demo/outer", "demo/inner"]
    assert world.states() == {"demo": "accepted"}
