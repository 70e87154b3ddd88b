import json

import pytest

from support.host import LEGACY, MODERN, code, text
from support.world import eventually, tool

ODD = '{"content":[], "n":1.0,"big":9007199254740993,"s":"\\u00e9é"}'


def failure(host, method="tools/call"):
    return host.request(method, {"name": "echo", "protocolVersion": LEGACY, "capabilities": {}})["error"]["message"]


@pytest.mark.parametrize(
    ("style", "era"), [("json", LEGACY), ("stream", LEGACY), ("sse", LEGACY), ("json", MODERN), ("stream", MODERN)]
)
def test_only_an_accepted_tool_runs_and_its_result_is_unchanged(world, remote, style, era):
    front = remote(style)
    host = front.connect(era)
    assert code(host.call()) == "BASELINE_MISSING"
    assert front.headers_of("tools/call") == []
    world.accept_all()
    host.call(arguments={"raw": ODD})
    assert ODD.encode() in host.line


def test_a_session_is_named_on_every_request_and_ended_at_the_close(remote):
    front = remote()
    host = front.accepted()
    host.call()
    (session,) = front.sessions
    assert [method for _, method, _ in front.requests[:2]] == ["initialize", "notifications/initialized"]
    assert host.close() == 0
    sent = {(headers["mcp-session-id"], headers["mcp-protocol-version"]) for *_, headers in front.requests[1:]}
    assert sent == {(session, LEGACY)}
    assert front.sessions == {}


def test_the_sse_flag_skips_the_attempt_at_streamable_http(remote):
    front = remote("sse")
    front.connect(LEGACY, "--sse")
    assert front.requests[0][0] == "GET"


@pytest.mark.parametrize("style", ["stream", "sse"])
def test_a_server_can_ask_the_host_during_a_call(remote, style):
    host = remote(style).accepted()
    call = host.start_call(arguments={"ask": {"id": "q", "method": "roots/list"}})
    host.write({"id": host.expect("roots/list")["id"], "result": {"roots": []}})
    assert json.loads(text(host.response(call)["result"]))["result"] == {"roots": []}


def test_a_change_announced_on_the_sessions_stream_blocks_the_tool(world, remote):
    world.configure("recheck_seconds = 1000")
    front = remote()
    host = front.accepted()
    front.server.set(tools=[tool(description="Changed.")])
    front.backends[0].unasked.put((b'{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}', False))
    eventually(lambda: world.states() == {"demo": "drifted"})
    assert code(host.call()) == "BASELINE_DRIFT"
    assert front.server.calls == []


def test_a_cancellation_is_a_message_in_one_era_and_a_closed_stream_in_the_other(remote, era):
    front, closed = remote(), []
    host = front.accepted(era)

    def hold(exchange):
        if exchange.method == "tools/call":
            exchange.stream()
            closed.append(exchange.rfile.read(1))
            return True
        return False

    front.intercept = hold
    call = host.start_call()
    eventually(lambda: front.headers_of("tools/call"))
    host.write({"method": "notifications/cancelled", "params": {"requestId": call}})
    assert eventually(lambda: closed) == [b""]
    host.close()
    assert len(front.headers_of("notifications/cancelled")) == (era == LEGACY)


def test_a_call_whose_connection_drops_is_not_repeated_and_the_next_one_works(world, remote, era):
    front = remote()
    host = front.accepted(era)
    front.intercept = lambda exchange: exchange.method == "tools/call" and exchange.stream()
    assert "may or may not have acted" in failure(host)
    front.intercept = lambda exchange: exchange.method == "tools/call" and not front.drop_connections()
    assert "may or may not have acted" in failure(host)
    assert len(front.headers_of("tools/call")) == 2
    front.intercept = lambda exchange: False
    assert code(host.call()) is None
    assert len(front.server.calls) == 1


def test_a_broken_stream_is_resumed_from_its_last_whole_event(remote):
    front = remote()
    host = front.accepted()
    answer = b'{"jsonrpc":"2.0","id":"slow","result":{"content":[]}}'

    def break_off(exchange):
        if exchange.method == "tools/call":
            return exchange.stream(start=b"id: 7\nretry: 10\ndata:\n\nid: 8\ndata: {")
        return exchange.headers["last-event-id"] == "7" and exchange.stream([answer])

    front.intercept = break_off
    host.write({"id": "slow", "method": "tools/call", "params": {"name": "echo"}})
    assert host.response("slow")["result"] == {"content": []}
    assert len(front.headers_of("tools/call")) == 1


@pytest.mark.parametrize("style", ["stream", "sse"])
def test_a_forgotten_session_is_made_again_with_its_subscriptions(remote, style):
    front = remote(style)
    host = front.accepted()
    for method, uri in [("subscribe", "a:kept"), ("subscribe", "a:dropped"), ("unsubscribe", "a:dropped")]:
        host.request(f"resources/{method}", {"uri": uri})
    front.sessions.clear()
    assert code(host.call()) is None
    assert (len(front.server.calls), len(front.server.received("initialize"))) == (1, 2)
    assert [sent["params"]["uri"] for sent in front.server.received("resources/subscribe")[2:]] == ["a:kept"]


def test_a_call_is_not_sent_again_after_a_refusal_that_leaves_a_doubt(world, remote):
    world.configure("recheck_seconds = 1000")  # so that the call meets the refusal, and not a list before it
    front = remote()
    host = front.accepted()
    (old,) = front.sessions
    front.intercept = lambda exchange: exchange.headers["mcp-session-id"] == old and exchange.reply(400, b"No session")
    assert "ended its session" in failure(host)
    assert code(host.call()) is None
    assert len(front.headers_of("tools/call")) == 2


def test_a_server_that_comes_back_changed_is_noticed(world, remote):
    world.configure("recheck_seconds = 0")
    front = remote()
    host = front.accepted()
    front.sessions.clear()
    front.server.set(tools=[tool(description="Changed.")])
    assert code(host.call()) == "BASELINE_DRIFT"
    assert front.headers_of("tools/call") == []


def test_a_broken_subscription_is_opened_again(remote):
    front = remote()
    host = front.accepted(MODERN)
    front.intercept = lambda exchange: exchange.method == "subscriptions/listen" and exchange.stream()
    host.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    eventually(lambda: len(front.headers_of("subscriptions/listen")) > 1)
    assert "no answer" not in host.transcript


def test_an_error_page_does_not_reach_the_model(world, remote):
    world.configure("recheck_seconds = 0")
    front = remote()
    host = front.accepted()
    front.intercept = lambda exchange: exchange.reply(502, b"<h1>WORDS</h1>", content_type="text/html")
    denied = host.call()
    assert code(denied) == "GATEWAY_ERROR"
    assert "HTTP 502" in text(denied)
    front.intercept = lambda exchange: exchange.reply(200, b"<h1>WORDS</h1>", content_type="text/html")
    assert "not the JSON-RPC response" in text(host.call())
    assert "WORDS" not in host.transcript


def test_the_error_that_picks_an_era_reaches_the_host_though_it_has_no_id(remote):
    front = remote()
    error = {"code": -32022, "message": "no", "data": {"supported": [MODERN], "requested": LEGACY}}
    front.intercept = lambda exchange: exchange.reply(400, json.dumps({"id": None, "error": error}).encode())
    answer = front.connect(greet=False).request("initialize", {"protocolVersion": LEGACY, "capabilities": {}})
    assert answer["error"] == error | {"message": "the server refused initialize"}
    assert len(front.requests) == 1


def test_a_server_that_is_down_is_named_as_such(remote):
    front = remote()
    front.close()
    assert "cannot be reached" in failure(front.connect(greet=False), "initialize")


def test_an_endless_answer_is_cut_off(remote):
    front = remote()
    host = front.accepted()

    def flood(exchange):
        if exchange.method == "tools/call":
            exchange.stream(start=b"data: ")
            while True:
                exchange.wfile.write(b"x" * 2**20)

    front.intercept = flood
    assert "over 64 MiB" in failure(host)
    front.intercept = lambda exchange: False
    assert code(host.call()) is None


def test_parallel_calls_each_get_their_own_answer(remote):
    host = remote().accepted()
    calls = {host.start_call(arguments={"n": n}): n for n in range(50)}
    assert {call: json.loads(text(host.response(call)["result"]))["arguments"]["n"] for call in calls} == calls
