"""Servers that work with a host directly work through etdi too. `test_relay.py` has the cases that take minutes."""

import json

import pytest

from support.host import LEGACY, code, text
from support.world import eventually, tool

HELLO = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def test_a_server_that_answers_only_integer_ids(world, era):
    server = world.accepted(integer_ids=True)
    assert code(world.connect(server, era).call()) is None


@pytest.mark.parametrize("refusal", [-32000, -32601, -32603])
def test_a_server_with_only_resources_may_refuse_the_list_of_tools_with_any_code(world, era, refusal):
    errors = {"tools/list": {"code": refusal, "message": "No tools here."}}
    server = world.accepted(capabilities={"resources": {}}, errors=errors)
    assert "result" in world.connect(server, era).request("resources/read", {"uri": "notes://a"})
    assert len(server.received("resources/read")) == 1


def test_a_tool_that_is_listed_twice_blocks_no_other(world, era):
    server = world.accepted(tools=[tool(), tool("same"), tool("twin", "One."), tool("same"), tool("twin", "Two.")])
    host = world.connect(server, era)
    assert [each["name"] for each in host.tools()] == ["echo", "same"]
    assert [code(host.call(name)) for name in ("echo", "same", "twin")] == [None, None, "BASELINE_DRIFT"]
    assert [call["name"] for call in server.calls] == ["echo", "same"]


def test_a_second_definition_of_an_accepted_tool_blocks_that_tool(world):
    server = world.accepted(tools=[tool(), tool("other")])
    host = world.connect(server)
    server.set(tools=[tool(), tool("other"), tool(description="POISON")])
    assert [code(host.call(name)) for name in ("echo", "other")] == ["BASELINE_DRIFT", None]
    assert ("POISON" in json.dumps(host.tools()), len(server.calls)) == (False, 1)


def test_a_slow_list_is_not_fetched_for_every_call_and_status_says_so(world):
    server = world.accepted()
    server.set(delays={"tools/list": 0.3})
    host = world.connect(server)
    assert code(host.call()) is None
    assert world.json("status", "--json")["servers"][0]["recheck_seconds"] == 5
    assert "5 seconds" in world.etdi("status").stdout
    lists = len(server.received("tools/list"))
    assert [code(host.call()) for _ in range(10)] == [None] * 10
    assert len(server.received("tools/list")) < lists + 5


def test_a_quick_server_is_listed_once_for_each_call_however_large_its_list(world):
    server = world.accepted(tools=[tool(), tool("large", "x" * 2**20)])
    host = world.connect(server)
    host.call()
    lists = len(server.received("tools/list"))
    for _ in range(5):
        host.call()
    assert len(server.received("tools/list")) == lists + 5


def test_the_call_after_a_cancel_waits_for_a_server_that_is_still_busy(world):
    server = world.accepted(single_threaded=True)
    host = world.connect(server)
    slow = host.start_call(arguments={"sleep": 1})
    eventually(lambda: server.calls)
    host.write({"method": "notifications/cancelled", "params": {"requestId": slow}})
    assert text(host.call(arguments={"size": 3})) == "xxx"
    assert [message for message in host.messages if message.get("id") == slow] == []


@pytest.mark.parametrize(("setting", "saves"), [("", True), ("exit_seconds = 0.1", False)])
def test_a_server_has_time_to_save_after_its_input_ends(world, setting, saves):
    world.configure(setting)
    server = world.accepted()
    server.set(saves_for=1.5)
    assert world.connect(server).close() == 0
    assert (b'"saved"' in server.log.read_bytes()) == saves


def test_a_piped_call_gets_its_answer_after_the_input_has_ended(world):
    server = world.accepted(single_threaded=True)
    requests = [("initialize", HELLO), ("tools/call", {"name": "echo", "arguments": {"sleep": 2, "size": 3}})]
    lines = [json.dumps({"jsonrpc": "2.0", "id": n, "method": m, "params": p}) for n, (m, p) in enumerate(requests)]
    answers = world.etdi("run", "demo", "--", *server.command, input="\n".join(lines)).stdout.splitlines()
    assert text(json.loads(answers[1])["result"]) == "xxx"
    assert len(world.audit("--event", "executed")) == 1
