"""The `lockdown` profile, promise by promise, under a policy that permits everything."""

import pytest

from support.host import code
from support.world import tool

ECHO = tool(outputSchema={"type": "object"})
FORMS = {"elicitation": {"form": {}}}


@pytest.fixture
def locked(world, desk):
    world.configure('profile = "lockdown"')
    desk.write("permit(principal, action, resource);")
    server, other = world.server(), world.server("other", tools=[ECHO, tool("spare")])
    return server, other, world.connect(server, capabilities=FORMS), world.connect(other)


def answered(host, answer):
    call = host.start_call()
    host.write({"id": host.expect("elicitation/create")["id"], "result": answer})
    return code(host.response(call)["result"])


def test_nothing_is_trusted_until_the_user_accepts_it_nor_once_the_baseline_is_damaged(world, locked):
    server, other, host, _ = locked
    assert [code(host.call()), code(host.call())] == ["BASELINE_MISSING"] * 2
    assert world.states() == {"demo": "unreviewed", "other": "unreviewed"}
    world.accept_all()
    for damage in ("replace(baseline, 'Repeats', 'Deletes')", "'{'"):
        world.sql(f"UPDATE servers SET baseline = {damage} WHERE name = 'other'")
        assert [code(world.connect(each).call()) for each in (other, server)] == ["BASELINE_INVALID", "BASELINE_DRIFT"]
    assert server.calls == []


def test_any_change_to_any_server_denies_every_call(world, locked):
    server, other, host, other_host = locked
    world.accept_all()
    original = other.script["tools"]
    edits = [{"description": "New."}, {"inputSchema": {"type": "object", "required": ["a"]}}, {"outputSchema": {}}]
    for tools in [*([ECHO | edit, original[1]] for edit in edits), [*original, tool("new")], [ECHO]]:
        other.set(tools=tools)
        assert (code(other_host.call()), code(host.call())) == ("BASELINE_DRIFT", "BASELINE_DRIFT")
        other.set(tools=original)
        assert code(other_host.call()) == "APPROVAL_REQUIRED"
    assert server.calls == other.calls == []


def test_every_call_needs_an_approval_of_its_own(world, locked):
    server, other, host, host_that_cannot_ask = locked
    world.accept_all()
    assert answered(host, {"action": "accept", "content": {"decision": "allow"}}) is None
    for answer in ({"action": "cancel"}, {"action": "decline"}, {"action": "accept", "content": {"decision": "deny"}}):
        assert answered(host, answer) == "APPROVAL_REJECTED"
    assert code(host_that_cannot_ask.call()) == "APPROVAL_REQUIRED"
    assert (len(server.calls), other.calls) == (1, [])
