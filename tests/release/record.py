"""Record what this version promises, in a folder named after it. Run it once for a release; never edit the result.

PYTHONPATH=tests .venv/bin/python tests/release/record.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import etdi
from etdi.store.transfer import schemas
from support.host import code
from support.identity import IdentityProvider
from support.release import READINGS, Machine, surface
from support.world import World, eventually, tool
from transports.remote.conftest import Front
from transports.remote.test_sign_in import login

CONFIG = """\
confirm = "none"
[session]
idle_seconds = 1e9
[alerts]
webhook = "http://127.0.0.1:{port}/alerts"
[policy]
signed_by = ["../acme.jwks"]
[trust]
refresh_seconds = 1e9
[trust.providers."web.example"]
jwks_url = "http://127.0.0.1:{port}/jwks"
[servers.notes]
command = {command}
[tools."notes/echo"]
labels = ["private"]
"""
POLICY = 'permit (principal, action, resource);\n@ask permit (principal == Tool::"notes/erase", action, resource);\n'
CASES = '[[case]]\nname = "erasing asks"\ntool = "notes/erase"\nexpect = "ask"\n'


def put(path, text):
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))


def sign(machine, version):
    put(machine.folder / "bank.json", {"tools": [tool(description=f"Edition {version}.")]})
    machine.etdi(
        "sign", "--key", "acme.key", "--provider", "acme.example", "--version", version, "--", *machine.serving("bank")
    )
    shutil.copyfile(machine.folder / "etdi-manifest.json", machine.folder / "bank.json")
    machine.accept("bank", machine.serving("bank"))


def sign_in(machine, scratch):
    """Returns the stand-in remote server, which also refuses the webhook's messages, so that they stay queued."""
    world = World(scratch)
    front = Front(world, world.server(), "stream", None)
    with IdentityProvider(scratch, opaque=True, scopes=["read"], lifetime=10**9) as idp:
        metadata = json.dumps(
            {"resource": front.url, "authorization_servers": [idp.issuer], "scopes_supported": ["read"]}
        ).encode()
        challenge = {"www_authenticate": f'Bearer resource_metadata="{front.origin}/metadata"'}
        front.intercept = lambda ask: (
            ask.reply(200, metadata) if ask.path == "/metadata" else ask.reply(401, **challenge)
        )
        login(machine, idp, "--url", front.url)
    return front


def live(machine, scratch):
    folder, home = machine.folder, machine.home
    put(folder / "server" / "server.py", (Path(__file__).parents[1] / "support" / "scripted_server.py").read_text())
    put(home / "policies" / "all.cedar", POLICY)
    put(home / "policies" / "tests.toml", CASES)
    put(home / "chains.json", {"allowedChains": ["notes/echo->bank/echo"]})
    front = sign_in(machine, scratch)
    put(folder / "remote-url", front.url)
    put(home / "etdi.toml", CONFIG.format(port=front.server_port, command=json.dumps(machine.serving("notes"))))

    machine.etdi("key", "generate", "acme.key")
    put(folder / "acme.jwks", machine.etdi("key", "export", "acme.key").stdout)
    machine.etdi("policy", "sign", "--key", "acme.key", "--days", "36500")
    for provider in ("acme.example", "gone.example"):
        machine.etdi("trust", "add", provider, "--key", "acme.jwks")
    machine.etdi("trust", "revoke", "gone.example")
    sign(machine, "1.0.0")
    shutil.copyfile(folder / "bank.json", folder / "bank-1.0.0.json")
    sign(machine, "1.1.0")
    keys = (folder / "acme.jwks").read_bytes()
    front.intercept = lambda ask: ask.reply(200, keys) if ask.path == "/jwks" else ask.reply(401)
    web = ["--provider", "web.example", "--version", "1.0.0", "-o", "web.json"]
    machine.etdi("sign", "--key", "acme.key", *web, "--", *machine.serving("bank"))
    machine.etdi("verify", "--manifest", "web.json")  # the key set is in the store from here on

    notes = {
        "tools": [tool(), tool("erase"), tool("hidden")],
        "prompts": [{"name": "greet"}],
        "instructions": "Be brief.",
    }
    put(folder / "notes.json", notes)
    machine.accept("notes", machine.serving("notes"), "--exclude", "hidden")
    put(folder / "changed.json", {"tools": [tool()]})
    machine.accept("changed", machine.serving("changed"))
    put(folder / "changed.json", {"tools": [tool(description="New.")]})
    assert code(machine.reach("changed").call()) == "BASELINE_DRIFT"

    notes, bank = machine.reach("notes"), machine.reach("bank")
    assert [code(notes.call()), code(notes.call("erase"))] == [None, "APPROVAL_REQUIRED"]
    outer = notes.start_call(arguments={"sleep": 2})
    eventually(lambda: '"sleep"' in (folder / "notes.log").read_text())
    token = json.loads((folder / "notes.log").read_text().splitlines()[-1])["params"]["_meta"]
    assert [code(bank.call(_meta=token)), code(bank.call(_meta={"etdi/call": "forged"}))] == [
        None,
        "CALL_TOKEN_INVALID",
    ]
    notes.response(outer)
    machine.close()
    front.close()

    put(folder / "host.json", {"mcpServers": {"time": {"command": "python3", "args": ["time.py"]}}})
    shutil.copyfile(folder / "host.json", folder / "host-before.json")
    machine.etdi("protect", "host.json", "--yes")
    machine.etdi("lock")
    machine.etdi("audit", "prune", "--keep-days", "36500")
    assert {name for (name,) in machine.sql("SELECT name FROM formats")} == set(schemas())
    put(folder / "checkpoints", machine.etdi("audit", "checkpoint").stdout)


if __name__ == "__main__":
    target = Path(__file__).with_name(etdi.__version__)
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as scratch:
        machine = Machine(Path(name))
        live(machine, Path(scratch))
        shutil.copytree(name, target / "srv", ignore=shutil.ignore_patterns("env", "*.log", "bytecode", "*-shm"))
        put(target / "readings.json", json.dumps({line: machine.read(line) for line in READINGS}, indent=1) + "\n")
    put(target / "surface.txt", "\n".join(surface()) + "\n")
