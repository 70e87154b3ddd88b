from support.host import LEGACY, MODERN, code
from support.world import tool

SAMPLING = {"sampling": {}}
MORE = [tool(), tool("sample")]


def test_a_new_view_that_equals_an_accepted_one_needs_no_review(world):
    server = world.accepted()
    for era, capabilities in [(MODERN, {}), ("2024-11-05", {}), (LEGACY, SAMPLING)]:
        assert code(world.connect(server, era, capabilities).call()) is None
    assert world.states() == {"demo": "accepted"}


def test_a_view_of_its_own_is_reviewed_once_and_the_server_cannot_choose_between_views(world, era):
    server = world.accepted(views={"sampling": {"tools": MORE}})
    plain, rich = world.connect(server, era), world.connect(server, era, SAMPLING)
    assert (code(rich.call()), code(rich.call("sample"))) == (None, "BASELINE_DRIFT")
    world.accept()
    assert (plain.tools(), rich.tools(), code(rich.call("sample"))) == ([tool()], MORE, None)
    assert world.states() == {"demo": "accepted"}

    server.set(tools=MORE)
    assert code(plain.call("sample")) == "BASELINE_DRIFT"
    assert [call["name"] for call in server.calls] == ["echo", "sample"]


def test_one_review_of_an_upgrade_covers_all_views_and_the_old_definitions_are_not_accepted_any_more(world):
    server = world.accepted()
    host = world.connect(server, MODERN)
    server.set(tools=[tool(description="New.")])
    assert code(host.call()) == "BASELINE_DRIFT"
    world.accept()
    assert code(world.connect(server).call()) is None
    server.set(tools=[tool()])
    assert code(world.connect(server, "2025-06-18").call()) == "BASELINE_DRIFT"


def test_a_review_that_connects_lists_every_known_view_again(world):
    server = world.accepted()
    server.set(views={"sampling": {"tools": [tool(description="Passing.")]}})
    world.connect(server, MODERN, SAMPLING).close()
    server.set(views={"sampling": {"tools": MORE}})
    world.accept("demo", server.command)
    assert world.connect(server, MODERN, SAMPLING).tools() == MORE


def test_a_change_that_is_taken_back_ends_the_drift(world):
    server = world.accepted()
    host = world.connect(server)
    server.set(tools=MORE)
    host.tools()
    assert world.states() == {"demo": "drifted"}
    server.set(tools=[tool()])
    host.tools()
    assert world.states() == {"demo": "accepted"}


def test_a_server_of_the_newer_era_alone_can_be_reviewed(world):
    server = world.accepted(errors={"initialize": {"code": -32022, "message": "no"}})
    assert code(world.connect(server, MODERN).call()) is None
