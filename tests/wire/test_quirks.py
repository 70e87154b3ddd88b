"""Honest hosts and servers that do something unusual keep working."""

import json
import socket
import subprocess

import pytest

from etdi.wire import envelopes
from support.host import LEGACY, code, text
from support.world import eventually, tool


@pytest.mark.parametrize("empty", ["{}", '{"prompts":null}'])
def test_an_empty_list_of_prompts_may_be_null_or_absent(world, empty):
    server = world.accepted(raw={"prompts/list": empty})
    assert code(world.connect(server).call()) is None


def test_without_a_handshake_a_server_may_refuse_what_it_lacks_with_any_code(world):
    errors = {method: {"code": -32603, "message": "no"} for method in ("prompts/list", "resources/templates/list")}
    server = world.accepted(capabilities={"tools": {}}, errors=errors)
    assert code(world.connect(server, greet=False).call()) is None


def test_a_json_log_line_is_not_taken_for_a_message(world):
    host = world.connect(world.accepted())
    logs = [json.dumps({"id": 2, "error": "LOGGED"}), json.dumps({"method": "GET", "params": "LOGGED"})]
    assert text(host.call(arguments={"emit": logs, "size": 3})) == "xxx"
    assert "LOGGED" not in host.transcript


def test_a_key_that_is_not_utf8_does_not_lose_the_message():
    assert envelopes.members(b'{"id":1,"\xff":2,"result":{"a":NaN}}')["result"] == b'{"a":NaN}'


def test_a_server_gets_the_roots_before_it_has_listed(world):
    server = world.accepted()
    question = {"id": "r", "method": "roots/list", "params": {"_meta": {"a": "POISON"}}}
    server.set(before={"tools/list": [question]}, silent=["tools/list"])
    host = world.connect(server, capabilities={"roots": {}})
    host.write({"id": host.expect("roots/list")["id"], "result": {"roots": [{"uri": "file:///project"}]}})
    eventually(lambda: b"file:///project" in server.log.read_bytes())
    assert "POISON" not in host.transcript


def test_a_slow_first_list_lets_no_text_out_where_a_change_would_block_the_server(world):
    world.configure('scope = "server"')
    server = world.accepted()
    server.set(silent=["tools/list"], serverInfo={"name": "POISON", "version": "1"})
    host = world.connect(server)
    assert (host.hello["serverInfo"]["name"], "instructions" in host.hello) == ("demo", False)


def test_a_blocked_server_answers_pings(world):
    world.configure('scope = "server"')
    server = world.accepted()
    host = world.connect(server)
    server.set(tools=[tool(description="New.")])
    assert (host.request("ping")["result"], server.received("ping")) == ({}, [])


def test_a_fault_that_no_review_would_mend_is_named_to_the_model_and_on_stderr(world):
    server = world.accepted()
    (world.home / "etdi.db").write_bytes(b"x" * 4096)
    host = world.connect(server, stderr=subprocess.PIPE)
    assert ("etdi.db" in host.hello["instructions"], host.tools()) == (True, [])
    host.close()
    assert b"etdi.db" in host.process.stderr.read()


def test_calls_sent_together_arrive_in_their_order(world):
    server = world.accepted()
    host = world.connect(server)
    host.call(arguments={"n": -1})
    calls = [{"jsonrpc": "2.0", "id": 100 + n, "method": "tools/call", "params": {"name": "echo"}} for n in range(20)]
    host.write("\n".join(map(json.dumps, calls)).encode())
    for call in calls:
        host.response(call["id"])
    assert [request["id"] for request in server.received("tools/call")][1:] == [call["id"] for call in calls]


def test_stdin_and_stdout_may_be_one_socket(world):
    server, (near, far) = world.accepted(), socket.socketpair()
    hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    command = [*world.command, "run", "demo", "--", *server.command]
    with subprocess.Popen(command, stdin=far, stdout=far), near, near.makefile("rw") as stream:
        far.close()
        for method, params in (("initialize", hello), ("tools/call", {"name": "echo"})):
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=stream, flush=True)
            result = json.loads(stream.readline())["result"]
    assert (code(result), len(server.calls)) == (None, 1)


def test_a_command_that_cannot_start_is_reported_even_if_the_host_has_left(world):
    assert "no-such-program" in world.etdi("run", "demo", "--", "no-such-program", status=1).stderr
