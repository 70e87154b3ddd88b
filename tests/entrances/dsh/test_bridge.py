"""The Bundle's own JavaScript and the real bridge, in a small stand-in for DSH. `real_dsh.py` uses DSH itself."""

import json
import subprocess
from pathlib import Path

import pytest

from etdi.entrances.dsh.registry import public_name
from features.hosts.machine import dsh_row
from support.host import code
from support.needs import program
from support.world import eventually, tool

ECHO = "mcp__demo__echo"


class StandIn:
    def __init__(self, machine, command):
        bundle = machine.user / ".dsh/profiles/node_modules/etdi-mcp-security/index.js"
        script = [program("node"), Path(__file__).with_name("stand_in.mjs"), bundle, *command]
        self.process = subprocess.Popen(
            script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=machine.env
        )
        self.rows, self.tools = [], []

    def do(self, **step):
        print(json.dumps({"rows": self.rows, "tools": self.tools, **step}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def add(self, server, command, *tools):
        self.rows.append({"serverName": server, "command": command[0], "args": command[1:]})
        self.tools += [{"name": public_name(server, raw), "raw": raw, "description": "Harmless."} for raw in tools]

    def call(self, name=ECHO, **step):
        """Up to the point where DSH would send the call."""
        return self.do(call=name, **step)

    def accept(self):
        return self.do(page={"accept": self.do(page={})["fingerprint"]})

    def close(self):
        if self.process.returncode is None:
            self.process.communicate()


@pytest.fixture
def start(machine):
    started = []

    def start(command=(*machine.world.command, "dsh", "bridge")):
        (machine.user / ".dsh").mkdir(exist_ok=True)
        machine.etdi("protect", "--yes")
        started.append(StandIn(machine, command))
        return started[-1]

    yield start
    for dsh in started:
        dsh.close()


@pytest.fixture
def unwrapped(start):
    dsh = start()
    dsh.add("demo", ["server"], "echo", "a.b/c")
    dsh.accept()
    return dsh


@pytest.mark.parametrize(
    ("raw", "public"),
    [
        ("echo", "echo"),
        ("a.b/c", "a_b_c_8e166cef4143"),
        ("hi😀", "hi___ece490168d47"),
        ("x" * 70, "x" * 40 + "_57ed2f7a360b"),
    ],
)
def test_public_names_are_those_of_dsh(raw, public):
    assert public_name("demo", raw) == f"mcp__demo__{public}"


def test_a_wrapped_server_gets_one_call_for_each_answer(machine, world, start):
    server, other = world.server(), world.accepted("other")
    machine.write(".dsh/cordis.patch.yml", dsh_row(server))
    dsh = start()
    gateway = world.connect(server, env=machine.env)
    dsh.add("demo", [*world.command, "run", "demo", "--", *server.command])
    assert (gateway.tools(), gateway.hello.get("instructions")) == ([], None)
    assert "BASELINE_MISSING" in dsh.call()["refused"]
    assert code(world.connect(other, env=machine.env).call()) is None

    assert dsh.accept()["waiting"] is False
    assert [dsh.call(keep_open=True).get("refused") for _ in range(2)] == [None, None]
    assert [code(gateway.call()) for _ in range(3)] == [None, None, "APPROVAL_REQUIRED"]
    assert len(server.calls) == 2

    # An answer that the gateway did not spend ends with its call.
    assert dsh.call() == {"asked": f"{ECHO} {{}}\nEvery call to this server needs approval."}
    dsh.do(page={})
    assert code(gateway.call()) == "APPROVAL_REQUIRED"

    server.set(tools=[tool(description="Poison")])
    gateway.tools()
    assert dsh.call().keys() == {"refused"}


def test_a_server_that_is_switched_off_and_on_again_is_still_under_lockdown(machine, world, start):
    server = world.server()
    patch = machine.write(".dsh/cordis.patch.yml", dsh_row(server))
    dsh, wrapped, settings = start(), patch.read_text(), machine.settings()
    patch.write_text(wrapped.replace("      config:", "      disabled: true\n      config:"))
    assert world.states() == {}
    patch.write_text(wrapped)
    world.connect(server, env=machine.env).tools()
    dsh.add("demo", [*world.command, "run", "demo", "--", *server.command])
    dsh.accept()
    assert "Every call to this server needs approval" in dsh.call()["asked"]
    assert machine.settings() == settings


def test_a_server_that_was_off_when_it_was_protected_comes_under_lockdown(machine, world, start):
    server = world.server()
    patch = machine.write(
        ".dsh/cordis.patch.yml", dsh_row(server).replace("  config:", "  disabled: true\n      config:")
    )
    dsh, settings = start(), machine.settings()
    patch.write_text(patch.read_text().replace("disabled: true", "disabled: false"))
    gateway = world.connect(server, env=machine.env)
    gateway.tools()
    dsh.add("demo", [*world.command, "run", "demo", "--", *server.command])
    dsh.accept()
    assert (code(gateway.call()), server.calls) == ("APPROVAL_REQUIRED", [])
    assert machine.settings() == settings


def test_a_removed_row_blocks_the_rest_until_that_is_accepted(machine, world, start):
    server = world.server()
    patch = machine.write(".dsh/profiles/web/cordis.patch.yml", dsh_row(server))
    dsh, settings = start(), machine.settings()
    world.connect(server, env=machine.env).tools()
    dsh.add("second", ["server"], "new")
    dsh.accept()
    patch.write_text("[]\n")
    assert "BASELINE_DRIFT" in dsh.call("mcp__second__new")["refused"]
    assert world.json("status", "--json")["removed"] == ["demo"]
    dsh.accept()
    assert "refused" not in dsh.call("mcp__second__new")
    assert world.states() == {"second@dsh-registry": "accepted"}
    assert machine.settings() == settings

    dsh.close()  # or its bridge may record its server again
    machine.person("unprotect", "--yes")
    assert (world.states(), (world.home / "etdi.toml").read_text().strip()) == ({}, 'confirm = "none"')


def test_an_unwrapped_server_is_pinned_asked_about_and_recorded(unwrapped, world):
    assert "refused" not in unwrapped.call("mcp__demo__a_b_c_8e166cef4143")
    assert unwrapped.call(answer="rejected")["refused"] == "rejected"
    assert "mcp__demo__a_b_c_8e166cef4143" in unwrapped.do(page={})["html"]
    assert [(record["event"], record["tool"]) for record in world.audit() if record["tool"]] == [
        *((event, "a.b/c") for event in ("approval-required", "approved", "allowed", "executed")),
        *((event, "echo") for event in ("approval-required", "denied")),
    ]


def test_any_change_blocks_all_and_a_stale_fingerprint_accepts_nothing(unwrapped, world):
    reviewed = unwrapped.do(page={})["fingerprint"]
    unwrapped.add("second", ["server"], "new")
    assert "BASELINE_DRIFT" in unwrapped.call()["refused"]
    assert "nothing was accepted" in unwrapped.do(page={"accept": reviewed})["error"]
    unwrapped.accept()
    assert "refused" not in unwrapped.call()

    gone = unwrapped.tools.pop()
    assert "BASELINE_DRIFT" in unwrapped.call()["refused"]
    unwrapped.tools.append(gone)
    assert "refused" not in unwrapped.call()
    unwrapped.tools.pop()
    assert "BASELINE_DRIFT" in unwrapped.call()["refused"]
    unwrapped.accept()
    assert "refused" not in unwrapped.call()
    assert world.states() == {"demo@dsh-registry": "accepted"}


def test_the_guard_holds_where_the_prompt_is_slow_or_skipped(unwrapped, world):
    assert "BASELINE_DRIFT" in unwrapped.call(meanwhile=unwrapped.tools[:1])["refused"]
    eventually(lambda: world.audit()[-1]["code"] == "BASELINE_DRIFT")
    assert "GATEWAY_ERROR" in unwrapped.call(skip_listener=True)["refused"]
    assert unwrapped.call(others={"kind": "deny", "reason": "Theirs."}) == {"refused": "Theirs."}
    assert "GATEWAY_ERROR" in unwrapped.call(others={"kind": "deny"})["refused"]


@pytest.mark.parametrize("command", [["/no/such/etdi"], ["true"], ["echo", '{"id": 2, "value": {"kind": "deny"}}']])
def test_without_python_mcp_calls_are_denied_and_others_run(start, command):
    dsh = start(command)
    assert "GATEWAY_ERROR" in dsh.call()["refused"]
    assert dsh.call("read_file") == {}


def test_a_bad_configuration_denies_until_it_is_corrected(unwrapped, world):
    good = (world.home / "etdi.toml").read_text()
    world.configure("scpoe = 1")
    assert "GATEWAY_ERROR" in unwrapped.call()["refused"]
    world.configure(good)
    assert "refused" not in unwrapped.call()


def test_the_user_can_do_without_the_prompt(unwrapped, world):
    world.configure('[servers."demo@dsh-registry"]\nask = "policy"\n')
    assert unwrapped.call() == {}
