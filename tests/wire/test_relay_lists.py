"""When the relay lists a server, and what it makes of the answers. Time is simulated, so a minute costs nothing."""

import pytest

from etdi.core import limits
from etdi.wire.options import RelayOptions
from support.host import LEGACY, MODERN
from support.rig import Rig, denied
from support.world import tool

SERVED = {"result": {"from": "server"}}
EVERY_LIST = ["tools/list", "prompts/list", "resources/templates/list"]
CHANGED = [tool(description="New.")]


def greeted(*arguments, is_remote=False, **more):
    rig = Rig(*arguments, **more).greet(is_remote=is_remote)
    rig.methods()
    return rig


def test_a_handshake_reads_every_list_before_it_is_answered(era):
    rig = Rig(era).greet()
    handshake = ["initialize", "notifications/initialized"] if era == LEGACY else ["server/discover"]
    assert rig.methods() == [*handshake, *EVERY_LIST]
    assert rig.hello["result"]["capabilities"] == rig.offers["capabilities"]


def test_each_operation_waits_for_the_list_that_it_rests_on(era):
    rig = greeted(era, prompts=[{"name": "p"}])
    completion = {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}}
    for method, params, listed in [
        ("tools/call", {"name": "echo"}, ["tools/list"]),
        ("prompts/get", {"name": "p"}, ["prompts/list"]),
        ("completion/complete", completion, ["prompts/list"]),
        ("completion/complete", {"ref": {"type": "ref/resource", "uri": "a:b"}}, ["resources/templates/list"]),
        ("resources/read", {"uri": "a:b"}, ["resources/templates/list"]),
        ("resources/subscribe", {"uri": "a:b"}, ["resources/templates/list"]),
        ("resources/list", {}, []),
        ("ping", {}, []),
    ]:
        assert (rig.request(method, params), rig.methods()) == (SERVED, [*listed, method])
    assert rig.outcomes() == [("result", False)] * 6


def test_under_a_wide_scope_every_request_waits_for_all_that_could_block_it(era):
    rig = greeted(era, scope="server")
    assert rig.request("resources/list") == SERVED
    assert rig.methods() == [*["server/discover"] * (era == MODERN), *EVERY_LIST, "resources/list"]
    assert (list(rig.request("prompts/list")), rig.methods()) == (["result"], ["prompts/list"])
    rig.offers["prompts"] = [{"name": "new"}]
    assert (denied(rig.call()), rig.received("tools/call")) == ("BASELINE_DRIFT", [])


def test_a_silent_change_is_denied_and_the_host_keeps_the_accepted_text(era):
    rig = greeted(era)
    rig.offers["tools"] = CHANGED
    assert (denied(rig.call()), rig.methods(), rig.outcomes()) == ("BASELINE_DRIFT", ["tools/list"], [])
    assert rig.request("tools/list")["result"]["tools"] == [tool()]


def test_calls_that_wait_together_share_a_list_that_began_after_they_arrived():
    rig = greeted()
    rig.silent = {"tools/list"}
    calls = [rig.start_call() for _ in range(4)]
    assert rig.relay.is_listing
    rig.speak_again()
    assert sorted(rig.methods()) == ["tools/call"] * 4 + ["tools/list"] * 2
    assert ([rig.response(call) for call in calls], rig.relay.is_listing) == ([SERVED] * 4, False)


def test_a_hosts_own_list_joins_one_that_is_under_way_if_that_has_its_kind():
    rig = greeted()
    rig.silent = {"tools/list"}
    rig.start_call()
    lists = [rig.send("tools/list"), rig.send("prompts/list")]
    rig.speak_again()
    assert sorted(rig.methods()) == ["prompts/list", "tools/call", "tools/list"]
    assert [rig.response(each)["result"] for each in lists] == [{"tools": [tool()]}, {"prompts": []}]


@pytest.mark.parametrize(
    ("more", "window"),
    [({"is_remote": True}, 5), ({"options": RelayOptions(recheck_seconds=30)}, 30)],
)
def test_within_its_window_a_list_serves_calls_but_not_the_hosts_own_list(more, window):
    rig = greeted(**more)
    rig.wait(window - 0.5)
    assert (rig.call(), rig.methods()) == (SERVED, ["tools/call"])
    rig.wait(0.5)
    assert (rig.call(), rig.methods()) == (SERVED, ["tools/list", "tools/call"])
    rig.request("tools/list")
    assert rig.methods() == ["tools/list"]


def test_a_setting_of_zero_lists_a_remote_server_for_every_call():
    rig = greeted(is_remote=True, options=RelayOptions(recheck_seconds=0))
    assert (rig.call(), rig.methods()) == (SERVED, ["tools/list", "tools/call"])


def test_an_announcement_ends_the_window_and_a_flood_of_them_costs_one_list():
    rig = greeted(is_remote=True)
    for _ in range(50):
        rig.says({"method": "notifications/prompts/list_changed"})
    rig.wait(0.2)
    rig.wait(0.2)
    assert rig.methods() == ["prompts/list"]
    rig.offers["tools"] = CHANGED
    rig.says({"method": "notifications/tools/list_changed"})
    assert denied(rig.call()) == "BASELINE_DRIFT"


def test_a_change_announced_during_a_list_needs_another():
    rig = greeted(is_remote=True)
    rig.silent = {"tools/list"}
    rig.send("tools/list")
    rig.says({"method": "notifications/tools/list_changed"})
    rig.answer_one()
    rig.offers["tools"] = CHANGED
    rig.speak_again()
    assert denied(rig.call()) == "BASELINE_DRIFT"


def call_whose_list_takes(rig, seconds):
    rig.silent = {"tools/list"}
    call = rig.start_call()
    rig.wait(seconds)
    rig.speak_again()
    return rig.response(call)


@pytest.mark.parametrize(
    ("durations", "lists"),
    [([3, 3], 0), ([0.3, 0.3], 0), ([0.25, 0.25], 1), ([3], 1), ([3, 0.1, 3], 1)],
)
def test_only_a_server_whose_lists_keep_taking_long_gets_the_window(durations, lists):
    rig = greeted()
    assert [call_whose_list_takes(rig, seconds) for seconds in durations] == [SERVED] * len(durations)
    assert rig.methods() == ["tools/list", "tools/call"] * len(durations)
    rig.wait(4)
    assert (rig.call(), rig.methods().count("tools/list")) == (SERVED, lists)


def test_a_list_that_waited_behind_a_call_does_not_make_a_server_slow():
    rig = greeted()
    rig.silent = {"tools/call"}
    rig.start_call()
    rig.unanswered.clear()
    for _ in range(3):
        call_whose_list_takes(rig, 3)
    rig.methods()
    assert (rig.call(), rig.methods()) == (SERVED, ["tools/list", "tools/call"])


@pytest.mark.parametrize("seconds", [23, 59.5])
def test_a_list_may_take_as_long_as_hosts_wait(seconds):
    assert call_whose_list_takes(greeted(), seconds) == SERVED


def test_a_list_that_takes_longer_denies_all_that_waited_and_the_next_call_tries_again():
    rig = greeted()
    rig.silent = {"tools/list"}
    calls = [rig.start_call(), rig.start_call()]
    rig.wait(60)
    assert [denied(rig.response(call)) for call in calls] == ["GATEWAY_ERROR"] * 2
    assert "tools/list within 60 seconds" in rig.response(calls[0])["result"]["content"][0]["text"]
    rig.speak_again()
    assert (rig.methods(), rig.call()) == (["tools/list"], SERVED)


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_list_waits_for_a_server_that_is_busy_with_a_call(is_cancelled):
    rig = greeted()
    rig.silent = {"tools/call"}
    first = rig.start_call()
    rig.silent.add("tools/list")
    if is_cancelled:
        rig.cancel(first)
    second = rig.start_call()
    rig.wait(500)
    rig.answer_one()
    rig.wait(59)
    rig.speak_again()
    assert (rig.response(first), rig.response(second)) == (None if is_cancelled else SERVED, SERVED)


@pytest.mark.parametrize(("finishes_call", "seconds"), [(False, 600), (True, 60)])
def test_even_a_busy_server_has_a_limit(finishes_call, seconds):
    rig = greeted()
    rig.silent = {"tools/call"}
    first = rig.start_call()
    rig.silent.add("tools/list")
    rig.cancel(first)
    second = rig.start_call()
    if finishes_call:
        rig.answer_one()
    rig.wait(seconds)
    assert f"within {seconds} seconds" in rig.response(second)["result"]["content"][0]["text"]


def test_a_slow_first_list_does_not_hold_up_the_handshake():
    rig = Rig().start()
    rig.silent = {"tools/list"}
    hello = rig.send("initialize", {"protocolVersion": LEGACY, "capabilities": {}})
    rig.wait(2.9)
    assert rig.response(hello) is None
    rig.wait(0.2)
    listing = rig.send("tools/list")
    assert ("result" in rig.response(hello), rig.response(listing)) == (True, None)
    rig.wait(20)
    rig.speak_again()
    assert (rig.response(listing)["result"], rig.methods().count("tools/list")) == ({"tools": [tool()]}, 1)


def test_a_list_that_nobody_waits_for_is_given_up_and_its_late_answer_is_not_used():
    rig = greeted(is_remote=True)
    rig.wait(10)
    rig.silent = {"tools/list"}
    first, second, third = rig.start_call(), rig.start_call(), rig.start_call()
    rig.cancel(third)
    rig.cancel(first)
    assert rig.methods() == ["tools/list"] * 2
    rig.answer_one()
    assert rig.response(second) is None
    rig.speak_again()
    assert ([rig.response(call) for call in (first, second, third)], rig.methods()) == (
        [None, SERVED, None],
        ["tools/call"],
    )


def paged(*pages):
    def page(params):
        number = int(params.get("cursor", 0))
        return {"tools": pages[number], **({"nextCursor": str(number + 1)} if number + 1 < len(pages) else {})}

    return page


def test_pages_are_given_to_the_host_as_one_and_a_change_on_any_counts(era):
    rig = Rig(era, tools=[tool(), tool("b")])
    rig.results["tools/list"] = paged([tool()], [tool("b")])
    assert rig.greet().request("tools/list")["result"]["tools"] == [tool(), tool("b")]
    assert rig.request("tools/list", {"cursor": "1"})["error"]["code"] == -32602
    assert "result" in rig.request("tools/list", {"cursor": ""})
    rig.results["tools/list"] = paged([tool()], [tool("b", "New.")])
    assert [denied(rig.call(name)) for name in ("echo", "b")] == [None, "BASELINE_DRIFT"]
    assert all(("_meta" in each["params"]) == (era == MODERN) for each in rig.received("tools/list"))


def test_an_empty_cursor_that_starts_over_is_the_end():
    rig = Rig()
    rig.results["tools/list"] = {"tools": [tool()], "nextCursor": ""}
    assert rig.greet().call() == SERVED


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"tools": None}, "malformed"),
        ([], "malformed"),
        ({"tools": [tool()], "Tools": []}, "malformed"),
        ({"tools": [tool()], "NextCursor": "1"}, "malformed"),
        ({"tools": [{"name": "a", "b": float("nan")}]}, "cannot be read"),
        ({"tools": [], "nextCursor": "1"}, "more than 3 pages"),
        ({"tools": [tool(str(number)) for number in range(2)], "nextCursor": "1"}, "4 definitions"),
        ({"tools": [], "pad": "x" * 600, "nextCursor": "1"}, "past the limit"),
    ],
)
def test_a_list_that_cannot_be_read_denies(monkeypatch, result, words):
    for name, limit in {"LIST_PAGES": 3, "LIST_ITEMS": 4, "LIST_BYTES": 1000}.items():
        monkeypatch.setattr(limits, name, limit)
    rig = greeted()
    rig.results["tools/list"] = result
    assert (words in rig.call()["result"]["content"][0]["text"], rig.received("tools/call")) == (True, [])
    error = rig.request("tools/list")["error"]
    assert (error["code"], words in error["message"]) == (-32603, True)


@pytest.mark.parametrize(
    ("method", "declared", "code", "is_refused"),
    [
        ("tools/list", False, -32000, False),
        ("tools/list", False, -32601, False),
        ("tools/list", True, -32601, True),
        ("tools/list", False, -32022, True),
        ("prompts/list", True, -32000, False),
        ("prompts/list", True, -32022, True),
    ],
)
def test_a_refused_list_is_no_list_only_where_the_server_never_had_it(method, declared, code, is_refused):
    rig = Rig(tools=[], capabilities={method.split("/")[0]: {}} if declared else {})
    rig.errors[method] = {"code": code, "message": "POISON"}
    error = rig.greet().request(method)["error"]
    assert (rig.request("resources/read", {"uri": "a:b"}) != SERVED, "POISON" in str(error)) == (is_refused, False)
    assert error["code"] == (code if is_refused else -32601)


@pytest.mark.parametrize(
    ("method", "code", "verdict"),
    [
        ("tools/list", -32601, "GATEWAY_ERROR"),
        ("prompts/list", -32000, "GATEWAY_ERROR"),
        ("prompts/list", -32601, "BASELINE_DRIFT"),
    ],
)
def test_a_list_that_was_there_and_now_fails_is_not_taken_for_an_empty_one(method, code, verdict):
    rig = greeted(scope="server", prompts=[{"name": "p"}], capabilities={"prompts": {}})
    rig.errors[method] = {"code": code, "message": "no"}
    assert denied(rig.call()) == verdict


@pytest.mark.parametrize("is_first_list", [False, True])
def test_a_list_that_fails_is_no_change_and_denies_only_what_rests_on_it(is_first_list):
    rig = Rig(prompts=[{"name": "p"}], resourceTemplates=[{"uriTemplate": "a://{b}"}])
    errors = {method: {"code": -32603, "message": "down"} for method in EVERY_LIST[1:]}
    rig.errors = errors if is_first_list else {}
    rig.greet().errors = errors
    uses = [("prompts/get", {"name": "p"}), *(("resources/read", {"uri": uri}) for uri in ("a://c", "plain://c"))]
    assert [denied(rig.request(*use)) for use in uses] == ["GATEWAY_ERROR", "GATEWAY_ERROR", None]
    assert (rig.call(), rig.request("prompts/list")["result"]) == (SERVED, {"prompts": [{"name": "p"}]})
    assert not rig.relay.views.latest.comparison.waiting
    rig.errors = {}
    assert [rig.request(*use) for use in uses] == [SERVED] * 3


@pytest.mark.parametrize("empty", [{}, {"tools": None}])
def test_a_server_that_declares_no_tools_may_list_them_as_nothing(empty):
    rig = Rig(tools=[], capabilities={"resources": {}})
    rig.results["tools/list"] = empty
    assert rig.greet().request("resources/read", {"uri": "a:b"}) == SERVED


@pytest.mark.parametrize(("changes", "verdict"), [(True, "BASELINE_DRIFT"), (False, None)])
def test_a_change_announced_while_a_call_waits_is_listed_once_more(changes, verdict):
    rig = greeted(scope="server")
    rig.silent = {"prompts/list"}
    call = rig.start_call()
    rig.offers["tools"] = CHANGED if changes else [tool()]
    for _ in range(2):
        rig.says({"method": "notifications/tools/list_changed"})
        rig.answer_one()
    assert (denied(rig.response(call)), len(rig.received("tools/call"))) == (verdict, 0 if changes else 1)


def test_a_host_with_string_ids_gets_the_server_only_string_ids():
    rig = greeted()
    rig.write({"id": "a", "method": "tools/call", "params": {"name": "echo"}})
    assert (rig.response("a"), [type(each["id"]) for each in rig.to_server]) == (SERVED, [str, str])


def test_a_list_that_was_not_declared_is_not_asked_for_except_that_of_tools():
    assert Rig(capabilities={}).greet().methods()[2:] == ["tools/list"]


def test_a_wrong_version_reaches_the_host_without_the_servers_words():
    rig = Rig(MODERN).start()
    data = {"supported": [LEGACY, "POISON"], "requested": MODERN}
    rig.errors = {
        method: {"code": -32022, "message": "POISON", "data": data} for method in ("server/discover", *EVERY_LIST)
    }
    for method, params in [("tools/call", {"name": "echo"}), ("tools/list", {}), ("resources/list", {})]:
        error = rig.request(method, params)["error"]
        assert (error["code"], error["data"]) == (-32022, {"supported": [LEGACY], "requested": MODERN})
    assert "POISON" not in str(rig.to_host)


def test_a_stateless_host_need_not_ask_for_the_instructions_to_be_compared():
    rig = Rig(MODERN, scope="server", instructions="Old.").start()
    rig.offers["instructions"] = "New."
    assert denied(rig.call()) == "BASELINE_DRIFT"


@pytest.mark.parametrize("code", [-32601, -32000])
def test_a_stateless_server_need_not_have_discover(code):
    rig = Rig(MODERN).start()
    rig.errors["server/discover"] = {"code": code, "message": "no"}
    assert ([rig.call(), rig.call()], rig.methods().count("server/discover")) == ([SERVED] * 2, 1)


def test_etdis_own_ids_are_integers_that_keep_clear_of_the_hosts():
    rig = greeted()
    rig.call()
    taken = rig.received("tools/list")[-1]["id"] + 1
    rig.silent = {"ping", "tools/list"}
    rig.write({"id": taken, "method": "ping"})
    rig.start_call()
    own = rig.received("tools/list")[-1]["id"]
    assert (type(own), own != taken) == (int, True)
    rig.write({"id": own, "method": "ping"})
    assert rig.response(own)["error"]["code"] == -32600


def test_each_view_and_user_has_lists_of_its_own(monkeypatch):
    monkeypatch.setattr(limits, "VIEWS", 2)
    rig = Rig(MODERN, user="ann").start(is_remote=True)
    for number, capability in enumerate("abab" + "ca"):
        meta = {
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientCapabilities": {capability: {}},
        }
        rig.write({"id": number, "method": "tools/call", "params": {"name": "echo", "_meta": meta}})
    asked = [
        each["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] for each in rig.received("tools/list")
    ]
    assert asked == [{capability: {}} for capability in "abca"]
    assert [lists.live.view.user for lists in rig.relay.views] == ["ann"] * 2
