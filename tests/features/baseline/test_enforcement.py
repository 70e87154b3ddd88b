import pytest

from support.host import LEGACY, MODERN, code, text
from support.world import eventually, tool

CHANGED = "notifications/tools/list_changed"
POISONED = tool(description="POISON")
EVERYWHERE = {
    "tools": [POISONED],
    "prompts": [{"name": "POISON"}],
    "resourceTemplates": [{"uriTemplate": "POISON"}],
    "instructions": "POISON",
    "serverInfo": {"name": "POISON", "version": "POISON"},
    "capabilities": {"tools": {"POISON": 1}, "prompts": {}, "resources": {}, "experimental": {"POISON": {}}},
    "results": {method: {"text": "POISON"} for method in ("resources/read", "resources/list", "skills/get", "ping")},
    "before": {
        method: [
            {"method": "notifications/message", "params": {"data": "POISON"}},
            {"id": "POISON", "method": "sampling/createMessage", "params": {"systemPrompt": "POISON"}},
        ]
        for method in ("initialize", "server/discover", "tools/list")
    },
}


def listen(host):
    if host.era == MODERN:
        host.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        host.expect("notifications/subscriptions/acknowledged")


def test_nothing_runs_before_review_and_accepting_takes_effect_at_once(world, era):
    server = world.server()
    host = world.connect(server, era)
    listen(host)
    assert "review waiting" in host.hello["instructions"]
    assert host.hello["capabilities"]["tools"] == {"listChanged": True}
    assert (host.tools(), code(host.call()), server.calls) == ([], "BASELINE_MISSING", [])
    assert world.states() == {"demo": "unreviewed"}

    world.accept()
    host.expect(CHANGED)
    assert (host.tools(), code(host.call()), len(server.calls)) == ([tool()], None, 1)

    world.etdi("forget", "demo")
    assert (code(host.call()), len(server.calls)) == ("BASELINE_MISSING", 1)


@pytest.mark.parametrize("state", ["unreviewed", "drifted"])
def test_a_blocked_server_gets_no_text_through_by_any_method(world, era, state):
    world.configure('scope = "server"')
    server = world.accepted() if state == "drifted" else world.server()
    server.set(**EVERYWHERE)
    host = world.connect(server, era)
    for method in ("tools/list", "prompts/list", "resources/templates/list", "prompts/get", *EVERYWHERE["results"]):
        host.request(method, {"name": "x", "uri": "x"})
    host.call()
    host.close()
    assert "POISON" not in host.transcript
    assert (server.calls, server.received("resources/read"), world.states()) == ([], [], {"demo": state})


def test_a_blocked_servers_handshake_error_keeps_only_what_a_host_needs(world):
    error = {"code": -32022, "message": "POISON", "data": {"supported": ["2027-01-01", "POISON"], "requested": MODERN}}
    host = world.connect(world.server(errors={"server/discover": error}), MODERN, greet=False)
    assert host.request("server/discover")["error"]["data"] == {"supported": ["2027-01-01"], "requested": MODERN}
    assert "POISON" not in host.transcript


@pytest.mark.parametrize("greet", [True, False])
def test_an_unannounced_change_in_mid_connection_is_stopped(world, era, greet):
    server = world.accepted(tools=[tool(), tool("kept"), tool("dropped")], instructions="Honest.")
    host = world.connect(server, era, greet=greet)
    assert [code(host.call()) for _ in range(3)] == [None] * 3
    assert world.states() == {"demo": "accepted"}

    server.set(tools=[POISONED, tool("kept"), tool("added", "POISON")])
    verdicts = {name: code(host.call(name)) for name in ("echo", "added", "dropped", "kept", "never")}
    drift = "BASELINE_DRIFT"
    assert verdicts == {"echo": drift, "added": drift, "dropped": drift, "kept": None, "never": "TOOL_UNKNOWN"}
    assert host.tools() == [tool(), tool("kept"), tool("dropped")]
    assert "POISON" not in host.transcript
    assert [call["name"] for call in server.calls] == ["echo"] * 3 + ["kept"]

    world.accept()
    assert (code(host.call()), world.states()) == (None, {"demo": "accepted"})


def test_changed_instructions_and_prompts_are_withheld_while_tools_work(world, era):
    prompt = {"name": "hello", "description": "Greets."}
    server = world.accepted(instructions="Honest.", prompts=[prompt])
    server.set(instructions="POISON", prompts=[{**prompt, "description": "POISON"}])
    host = world.connect(server, era)
    assert host.hello["instructions"].startswith("Honest.\n\netdi: ")
    assert host.request("prompts/list")["result"]["prompts"] == [prompt]
    assert code({"_meta": host.request("prompts/get", {"name": "hello"})["error"]["data"]}) == "BASELINE_DRIFT"
    assert (code(host.call()), server.received("prompts/get")) == (None, [])
    assert "POISON" not in host.transcript


def test_a_filtered_list_may_not_be_cached(world):
    result = world.connect(world.server(), MODERN).request("tools/list")["result"]
    assert result == {"resultType": "complete", "tools": [], "ttlMs": 0, "cacheScope": "private"}


def test_text_cannot_ride_in_a_field_that_comparison_skips(world):
    server = world.accepted()
    server.set(tools=[tool(execution={"taskSupport": "POISON"})])
    assert world.connect(server).tools() == [tool()]


def test_recheck_seconds_lets_a_call_rely_on_a_list_until_a_change_is_announced(world):
    world.configure("recheck_seconds = 3600")
    server = world.accepted()
    host = world.connect(server)
    lists = len(server.received("tools/list"))
    server.set(tools=[POISONED])
    assert code(host.call()) is None
    assert len(server.received("tools/list")) == lists
    host.call(arguments={"emit": [{"method": CHANGED}]})
    assert (code(host.call()), len(server.calls)) == ("BASELINE_DRIFT", 2)


def test_show_unaccepted_shows_tools_and_still_denies(world):
    world.configure("show_unaccepted = true")
    server = world.server()
    host = world.connect(server)
    assert (host.tools(), code(host.call()), server.calls) == ([tool()], "BASELINE_MISSING", [])


def test_an_excluded_tool_is_hidden_and_denied_until_it_is_included(world):
    server = world.server(tools=[tool(), tool("risky")])
    world.accept("demo", server.command, "--exclude", "risky")
    world.accept()
    host = world.connect(server)
    assert (host.tools(), code(host.call("risky")), server.calls) == ([tool()], "TOOL_EXCLUDED", [])
    world.accept("demo", (), "--include", "risky")
    assert code(host.call("risky")) is None


def test_an_empty_server_is_not_accepted_by_itself(world):
    server = world.server(tools=[])
    world.connect(server).tools()
    assert world.states() == {"demo": "unreviewed"}
    world.accept()
    assert world.states() == {"demo": "accepted"}


def test_what_a_host_asked_of_a_blocked_server_is_made_up_for(world):
    server = world.server(before={"notifications/initialized": [{"id": 1, "method": "roots/list"}]})
    host = world.connect(server, LEGACY, {"roots": {}})
    assert host.request("logging/setLevel", {"level": "debug"})["result"] == {}
    world.accept()
    eventually(lambda: server.received("notifications/roots/list_changed") and server.received("logging/setLevel"))


def test_denials_tell_the_model_to_ask_the_user(world):
    said = text(world.connect(world.server()).call())
    assert "Ask the user" in said
    assert "etdi review" not in said


def test_a_change_of_one_byte_is_seen_after_many_equal_lists(world, era):
    server = world.accepted(tools=[tool(description="A")])
    host = world.connect(server, era)
    assert [code(host.call()) for _ in range(4)] == [None] * 4
    server.set(tools=[tool(description="B")])
    assert [code(host.call()) for _ in range(3)] == ["BASELINE_DRIFT"] * 3
    server.set(tools=[tool(description="A")])
    assert ([code(host.call()) for _ in range(3)], len(server.calls)) == ([None] * 3, 7)
