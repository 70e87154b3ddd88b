"""An accepted server behaves through etdi as it does directly."""

import json
import os
import subprocess

import pytest

from support.host import LEGACY, MODERN, code, text
from support.world import eventually, tool

ODD = tool(
    "echo", "Ünïcode \ud83d cut", _meta={"x/y": None}, unknown={"n": 2**64 + 1}, execution={"taskSupport": "optional"}
)
SCRIPT = {
    "tools": [ODD],
    "prompts": [{"name": "hello", "arguments": [{"name": "who"}]}],
    "resourceTemplates": [{"name": "file", "uriTemplate": "file:///{path}"}],
    "instructions": "Be brief.",
    "capabilities": {"tools": {}, "prompts": {}, "resources": {"subscribe": True}, "experimental": {"a": {"b": 1}}},
}
REQUESTS = [
    ("tools/list", {}),
    ("prompts/list", {}),
    ("resources/templates/list", {}),
    ("resources/list", {"cursor": "abc"}),
    ("resources/read", {"uri": "file:///a"}),
    ("resources/subscribe", {"uri": "file:///a"}),
    ("prompts/get", {"name": "hello", "arguments": {"who": "me"}}),
    ("completion/complete", {"ref": {"type": "ref/prompt", "name": "hello"}, "argument": {"name": "who", "value": ""}}),
    ("tasks/get", {"taskId": "1"}),
    ("ping", {}),
    ("vendor/unknown", {"a": [1.0, None]}),
    ("tools/call", {"name": "echo", "arguments": {"a": "\udc00", "b": 1e300}, "_meta": {"progressToken": 1}}),
]


def test_every_reply_is_the_same_bytes_as_directly(world, era):
    server = world.accepted(**SCRIPT)
    transcripts = []
    for host in (world.host(server.command, era).greet(), world.connect(server, era)):
        for method, params in REQUESTS:
            host.request(method, params)
        transcripts.append(host.lines)
    assert transcripts[1] == transcripts[0]


@pytest.mark.parametrize(
    "value",
    [
        "1.0",
        "1e999",
        "-0",
        "9" * 6000,
        "NaN",
        '"\\ud800"',
        '"\\u00e9é"',
        '{"a":1,"a":2}',
        "[" * 3000 + "]" * 3000,
        "[ 1 ,\t2 ]",
    ],
    ids=lambda value: value[:12],
)
def test_a_result_stays_byte_for_byte(world, value):
    raw = f'{{"content":[],"structuredContent":{{"v":{value}}}}}'
    host = world.connect(world.accepted())
    host.response(host.start_call(arguments={"raw": raw}))
    assert host.line == b'{"jsonrpc":"2.0","id":2,"result":%b}\n' % raw.encode()


def test_the_server_gets_the_hosts_capabilities_and_one_initialized(world):
    server = world.accepted()
    server.log.write_bytes(b"")
    capabilities = {"roots": {"listChanged": True}, "experimental": {"x": {}}}
    world.connect(server, capabilities=capabilities).call()
    assert [hello["params"]["capabilities"] for hello in server.received("initialize")] == [capabilities]
    assert len(server.received("notifications/initialized")) == 1


def test_nothing_is_said_to_the_server_before_the_host_speaks(world):
    server = world.server()
    host = world.connect(server, greet=False)
    eventually(lambda: server.starts)
    host.close()
    assert len(server.log.read_bytes().splitlines()) == 1


def test_all_pages_of_a_list_arrive(world, era):
    tools = [tool(f"t{number}") for number in range(7)]
    host = world.connect(world.accepted(tools=tools, page_size=2), era)
    assert host.tools() == tools
    assert code(host.call("t6")) is None


def test_an_empty_cursor_that_means_the_end_is_no_loop(world):
    host = world.connect(world.accepted(results={"tools/list": {"tools": [tool()], "nextCursor": ""}}))
    assert (host.tools(), code(host.call())) == ([tool()], None)


def test_a_probe_of_an_older_server_fails_as_directly_and_the_host_falls_back(world):
    host = world.connect(world.accepted(legacy=True), MODERN, greet=False)
    assert host.request("server/discover")["error"] == {"code": -32601, "message": "Method not found"}
    host.era = LEGACY
    assert code(host.greet().call()) is None
    assert world.states() == {"demo": "accepted"}


def test_calls_run_concurrently_and_keep_their_order(world):
    server = world.accepted()
    host = world.connect(server)
    held = host.start_call(arguments={"ask": {"id": "q", "method": "roots/list"}})
    others = [host.start_call(arguments={"n": number}) for number in range(50)]
    assert [json.loads(text(host.response(each)["result"]))["arguments"]["n"] for each in others] == list(range(50))
    host.write({"id": host.expect("roots/list")["id"], "result": {"roots": []}})
    assert json.loads(text(host.response(held)["result"]))["result"] == {"roots": []}
    assert [call["arguments"].get("n") for call in server.calls] == [None, *range(50)]


@pytest.mark.parametrize("method", ["sampling/createMessage", "elicitation/create", "roots/list"])
def test_the_servers_own_request_and_its_answer_pass(world, method):
    host = world.connect(world.accepted())
    asked = {"id": 2, "method": method, "params": {"message": "Hello?"}}  # the same id as the call's
    call = host.start_call(arguments={"ask": asked})
    mark = 'The server "demo" asks (this is not an approval by etdi):\n' if method == "elicitation/create" else ""
    assert host.expect(method) == {"jsonrpc": "2.0", **asked, "params": {"message": mark + "Hello?"}}
    host.write({"id": 2, "result": {"fine": True}})
    assert json.loads(text(host.response(call)["result"]))["result"] == {"fine": True}


def test_progress_comes_before_the_result_and_a_cancellation_reaches_the_server(world, era):
    server = world.accepted()
    host = world.connect(server, era)
    progress = {"method": "notifications/progress", "params": {"progressToken": "p", "progress": 1}}
    host.call(arguments={"emit": [progress]})
    assert host.messages[-2] == {"jsonrpc": "2.0", **progress}

    call = host.start_call(arguments={"sleep": 30})
    eventually(lambda: len(server.calls) == 2)
    host.write({"method": "notifications/cancelled", "params": {"requestId": call, "reason": "enough"}})
    assert eventually(lambda: server.received("notifications/cancelled"))[0]["params"] == {
        "requestId": call,
        "reason": "enough",
    }
    assert eventually(lambda: world.audit("--event", "error"))[0]["outcome"] == "cancelled"


def test_a_subscription_is_the_servers_own(world):
    meta = {"io.modelcontextprotocol/subscriptionId": 2}
    sent = [
        {"method": "notifications/subscriptions/acknowledged", "params": {"_meta": meta, "notifications": {}}},
        {"method": "notifications/resources/updated", "params": {"_meta": meta, "uri": "file:///a"}},
    ]
    server = world.accepted(before={"subscriptions/listen": sent}, silent=["subscriptions/listen"])
    host = world.connect(server, MODERN)
    host.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["file:///a"]}})
    host.expect("notifications/resources/updated")
    assert host.messages[1:] == [{"jsonrpc": "2.0", **message} for message in sent]


def test_a_notification_sent_before_the_handshake_is_kept(world):
    early = {"method": "notifications/message", "params": {"level": "info", "data": "starting"}}
    host = world.connect(world.accepted(before={"initialize": [early]}))
    assert host.expect("notifications/message")["params"] == early["params"]


def test_a_task_is_recorded_when_it_ends(world):
    server = world.accepted(results={"tasks/get": {"taskId": "t", "status": "failed"}})
    host = world.connect(server, MODERN)
    task = {"resultType": "task", "taskId": "t", "status": "working"}
    assert host.call(arguments={"result": task}) == task
    assert [record["event"] for record in world.audit("--tool", "echo")] == ["allowed"]
    host.request("tasks/get", {"taskId": "t"})
    host.close()
    assert [record["event"] for record in world.audit("--tool", "echo")] == ["allowed", "error"]


def test_the_server_gets_the_environment_and_folder(world, tmp_path):
    server = world.accepted()
    world.connect(server, env={**os.environ, "SCRIPTED_MARK": "here"}, cwd=tmp_path / "data")
    assert (server.starts[-1]["env"], server.starts[-1]["cwd"]) == ("here", str(tmp_path / "data"))


def test_stderr_is_passed_on_and_a_host_that_does_not_read_it_stalls_nothing(world):
    host = world.connect(world.accepted(), stderr=subprocess.PIPE)
    assert code(host.call(arguments={"stderr": 1_000_000})) is None
    assert host.process.stderr.read(1_000_000) == b"e" * 1_000_000


def test_lines_of_almost_64_mib_pass_both_ways(world):
    server = world.accepted()
    host, size = world.connect(server), 64 * 2**20 - 200
    assert len(text(host.call(arguments={"size": size, "pad": "y" * size}))) == size
    assert len(server.calls[0]["arguments"]["pad"]) == size
    server.log.unlink()


def test_a_script_can_feed_the_gateway_from_a_file(world, tmp_path):
    server = world.accepted()
    requests, answers = tmp_path / "in", tmp_path / "out"
    requests.write_text('{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}')
    with requests.open() as source, answers.open("w") as sink:
        subprocess.run([*world.command, "run", "demo", "--", *server.command], stdin=source, stdout=sink, check=True)
    assert text(json.loads(answers.read_text())["result"]) == '{"name": "echo"}'
