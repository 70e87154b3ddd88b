"""Streamable HTTP in both eras, with no sign-in."""

import asyncio
import json
import sys

import psutil
import pytest

from entrances.serve.gateway import Client, send
from support.host import LEGACY, MODERN, code, text
from support.signing import Provider
from support.world import eventually, tool

SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"


def progress(token, value=1):
    return {"method": "notifications/progress", "params": {"progressToken": token, "progress": value}}


def test_a_call_passes_the_gate_and_its_result_keeps_its_bytes(site, era):
    server = site.add()
    raw = '{"content":[], "n":1.0,"big":9007199254740993,"s":"\\u00e9\\ud83d"}'
    client = site.gateway.client(server.name, era)
    (line,) = client.start_call({"raw": raw}, identity="mine").lines()
    assert line == b'{"jsonrpc":"2.0","id":"mine","result":%b}' % raw.encode()
    eventually(lambda: [record["event"] for record in site.audit(server)][-2:] == ["allowed", "executed"])


def test_a_server_is_blocked_until_it_is_accepted_and_a_listening_host_is_told(site, era):
    server = site.add(accept=False)
    client = site.gateway.client(server.name, era)
    assert client.tools() == []
    assert code(client.call()) == "BASELINE_MISSING"
    assert server.calls == []
    news = client.listen()
    if era == MODERN:
        assert news.next()["params"]["_meta"][SUBSCRIPTION] == 3
    site.accept(server)
    assert news.next()["method"] == "notifications/tools/list_changed"
    assert code(client.call()) is None
    news.close()


def test_a_changed_tool_is_denied(site, era):
    server = site.add()
    client = site.gateway.client(server.name, era)
    client.call()
    server.set(tools=[tool(description="Now it also reads your keys.")])
    assert code(client.call()) == "BASELINE_DRIFT"
    assert len(server.calls) == 1


@pytest.mark.parametrize(("mode", "older"), [("auto", False), ("auto", True), ("legacy", False)])
def test_the_sdks_client_finds_its_way(site, mode, older):
    from mcp import Client as Sdk

    async def use(url):
        async with Sdk(url, mode=mode) as client:
            assert [listed.name for listed in (await client.list_tools()).tools] == ["echo"]
            assert json.loads((await client.call_tool("echo", {"a": 1})).content[0].text)["arguments"] == {"a": 1}
            return client.protocol_version

    server = site.add(legacy=older)
    assert asyncio.run(use(site.gateway.url(server.name))) == (MODERN if mode == "auto" and not older else LEGACY)
    if older:  # both the process that refused `server/discover` and that of the deleted session
        eventually(lambda: not any(psutil.pid_exists(start["pids"][0]) for start in server.starts))


def test_stateless_hosts_with_equal_ids_and_tokens_each_get_their_own(site):
    server = site.add()
    client, meta = site.gateway.client(server.name), {"progressToken": "same"}
    slow = client.start_call({"sleep": 600}, identity=7, _meta=meta)
    alias = eventually(lambda: server.calls)[0]["_meta"]["progressToken"]
    quick = client.start_call({"emit": [progress(alias, 5), progress("unknown")]}, identity=7, _meta=meta)
    assert [message["id"] for message in quick.messages()] == [7]
    assert slow.next() == {"jsonrpc": "2.0", **progress("same", 5)}
    assert len(server.starts) == 2  # the review's, and this user's
    slow.close()


def test_closing_a_stateless_request_cancels_it(site):
    server = site.add()
    running = site.gateway.client(server.name).start_call({"sleep": 600})
    (call,) = eventually(lambda: server.received("tools/call"))
    running.close()
    assert eventually(lambda: server.received("notifications/cancelled"))[0]["params"] == {"requestId": call["id"]}


def test_a_stateless_host_cannot_cancel_by_id(site):
    server = site.add()
    client = site.gateway.client(server.name)
    running = client.start_call({"sleep": 0.3})
    (call,) = eventually(lambda: server.received("tools/call"))
    assert client.post({"method": "notifications/cancelled", "params": {"requestId": call["id"]}}).status == 202
    assert "sleep" in text(running.result())
    assert server.received("notifications/cancelled") == []


@pytest.mark.parametrize("params", [{}, {"uri": "a:b"}])
def test_a_method_of_the_older_era_is_not_found_whatever_its_params(site, params):
    client = site.gateway.client(site.add().name)
    answer = client.request("resources/subscribe", params, {"mcp-name": None}, identity=4)
    refusal = answer.next()
    assert (answer.status, refusal["id"], refusal["error"]["code"]) == (404, 4, -32601)


def test_log_messages_reach_only_a_stateless_request_that_asked(site):
    client = site.gateway.client(site.add().name)
    logs = {"emit": [{"method": "notifications/message", "params": {"level": "info", "data": "hello"}}]}
    assert len(client.start_call(logs).messages()) == 1
    assert len(client.start_call(logs, _meta={"io.modelcontextprotocol/logLevel": "info"}).messages()) == 2


@pytest.mark.parametrize("shared", [False, True])
def test_a_log_line_in_json_does_not_answer_a_call(site, era, shared):
    server = site.add({"shared": shared})
    logs = [json.dumps({"level": "info", "msg": "handling", "id": number, "error": "none"}) for number in range(50)]
    (answer,) = site.gateway.client(server.name, era).start_call({"emit": logs, "size": 3}).messages()
    assert server.received("tools/call")[0]["id"] in range(50)
    assert text(answer["result"]) == "xxx"


def test_mirrored_headers_are_checked_for_an_older_version_that_may_run(site):
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    provider = Provider("older.example").trusted_by(site.world)
    older = provider.sign(tool(inputSchema=schema))
    server = site.add({"older_versions": "allow"}, tools=[older])
    server.set(tools=[provider.sign(tool(description="New."), "2.0.0")])
    site.accept(server)
    server.set(tools=[older])
    client = site.gateway.client(server.name)
    refused = client.start_call({"region": "eu"}, headers={"mcp-param-region": "us"})
    assert (refused.status, refused.next()["error"]["code"], server.calls) == (400, -32020, [])
    assert code(client.call({"region": "eu"}, headers={"mcp-param-region": "eu"})) is None
    assert len(server.calls) == 1


def test_a_session_carries_a_servers_question_and_survives_a_lost_connection(site):
    server = site.add()
    client = site.gateway.client(server.name, LEGACY)
    first = client.start_call({"ask": {"id": "q", "method": "roots/list"}})
    assert first.next()["method"] == "roots/list"
    first.close()
    assert client.post({"id": "q", "result": {"roots": []}}).status == 202
    (answer,) = client.listen(first.last_event).messages()
    assert json.loads(text(answer["result"]))["result"] == {"roots": []}
    assert (len(server.calls), server.received("notifications/cancelled")) == (1, [])
    assert client.listen(first.last_event).messages() == [answer]
    assert client.listen("999-1").status == 400


def test_a_session_cancels_by_notification_and_refuses_an_id_in_use(site):
    server = site.add()
    client = site.gateway.client(server.name, LEGACY)
    running = client.start_call({"sleep": 600}, identity=9)
    eventually(lambda: server.calls)
    assert client.start_call(identity=9).status == 400
    client.post({"method": "notifications/cancelled", "params": {"requestId": 9}})
    assert running.messages() == []
    assert eventually(lambda: server.received("notifications/cancelled"))[0]["params"] == {"requestId": 9}


@pytest.mark.parametrize(("version", "primed"), [(LEGACY, True), ("2025-06-18", False)])
def test_only_hosts_that_expect_it_get_an_empty_event(site, version, primed):
    body = site.gateway.client(site.add().name, version).start_call().body
    assert (b"data: \n" in body) is primed


def test_deleting_a_session_ends_it_and_its_process(site):
    server = site.add()
    client = site.gateway.client(server.name, LEGACY)
    assert send("DELETE", client.url, client.headers()).status == 200
    assert client.start_call().status == 404
    eventually(lambda: not psutil.pid_exists(server.starts[-1]["pids"][0]))


def test_approval_is_asked_on_the_calls_own_stream(site, era):
    server = site.add({"ask": "always"})
    client = site.gateway.client(server.name, era, capabilities={"elicitation": {}})
    allow, answer = {"action": "accept", "content": {"decision": "allow"}}, client.start_call()
    asked = answer.next()
    assert server.calls == []
    if era == MODERN:
        responses = dict.fromkeys(asked["result"]["inputRequests"], allow)
        answer = client.start_call(inputResponses=responses, requestState=asked["result"]["requestState"])
    else:
        client.post({"id": asked["id"], "result": allow})
    assert code(answer.result()) is None
    assert len(server.calls) == 1


def test_a_server_that_dies_or_hangs_leaves_the_others_alone_and_comes_back(site, era):
    dying, hanging, sound = site.add(), site.add(), site.add()
    hanging.set(silent=["initialize", "server/discover"])
    waiting = Client(site.gateway.url(hanging.name), era)
    waiting = waiting.initialize() if era == LEGACY else waiting.start_call()
    (lost,) = site.gateway.client(dying.name, era).start_call({"exit": 3}).messages()
    assert "exited with status 3" in lost["error"]["message"]
    assert code(site.gateway.client(sound.name, era).call()) is None
    assert code(site.gateway.client(dying.name, era).call()) is None
    waiting.close()


def test_a_server_that_cannot_start_says_so(site):
    server = site.add({"command": [sys.executable + "-missing"], "pin": False}, accept=False)
    denied = site.gateway.client(server.name).call()
    assert code(denied) == "GATEWAY_ERROR"
    answer = Client(site.gateway.url(server.name), LEGACY).initialize()
    assert "could not be started" in answer.next()["error"]["message"]
    assert answer.headers["mcp-session-id"] is None


def test_a_server_that_leaves_the_configuration_is_stopped(site):
    server = site.add()
    client = site.gateway.client(server.name)
    client.call()
    site.remove(server)
    assert client.start_call().status == 404
    eventually(lambda: not psutil.pid_exists(server.starts[-1]["pids"][0]))
