"""Sessions and the data-flow rule, across real gateways."""

import json

import pytest

from etdi.core.operations import Caller, Operation
from etdi.core.scanning import read_result
from etdi.features.labels.feature import Labelling
from etdi.features.sessions.feature import SessionTracking
from etdi.gate.context import CallContext, Overtaken
from etdi.store.home import Home
from support.clocks import Clock
from support.host import code
from support.world import tool

LABELS = """
tools."*/fetch".labels = ["untrusted"]
tools."*/read".labels = ["private"]
tools."*/send".labels = ["egress"]
"""
TOOLS = [tool("fetch"), tool("read"), tool("send")]


def age(world, seconds):
    ((state,),) = world.sql("SELECT state FROM sessions")
    session = json.loads(state)
    world.sql("UPDATE sessions SET state = ?", json.dumps(session | {"seen": session["seen"] - seconds}))


def test_a_leak_across_gateways_is_denied_until_the_session_ends(world):
    world.configure('session.data_flow = "deny"' + LABELS)
    web, office = world.accepted("web", tools=TOOLS[:1]), world.accepted("office", tools=TOOLS[1:])
    browser, desk = world.connect(web), world.connect(office)
    assert [code(desk.call(name)) for name in ("read", "send")] == [None, None]
    browser.call("fetch")
    assert code(desk.call("send")) == "POLICY_DENIED"
    desk.close()
    desk = world.connect(office)
    assert code(desk.call("send")) == "POLICY_DENIED"
    assert [call["name"] for call in office.calls] == ["read", "send"]

    browser.close()
    (session,) = world.json("session", "--json")["sessions"]
    assert (session["requestCount"], session["labels"]) == (3, ["egress", "private", "untrusted"])
    world.etdi("session", "end")
    assert code(desk.call("send")) is None
    assert world.audit("--event", "allowed")[-1]["session"] != session["id"]


def test_a_session_ends_when_idle_but_not_while_a_call_is_retried(world):
    world.configure('session.data_flow = "ask"' + LABELS)
    server = world.accepted(tools=TOOLS)
    host = world.connect(server)
    host.call("fetch"), host.call("read")
    for _ in range(2):
        age(world, 1700)
        assert code(host.call("send")) == "APPROVAL_REQUIRED"
    assert len(server.calls) == 2
    age(world, 1801)
    assert code(host.call("send")) is None


def test_policy_sees_the_session_and_a_denied_call_leaves_no_label(world):
    world.configure(LABELS)
    (world.home / "policies").mkdir()
    (world.home / "policies" / "session.cedar").write_text("""
        permit(principal, action, resource) when { context.session.requestCount <= 3 };
        forbid(principal == Tool::"demo/fetch", action, resource);
        forbid(principal == Tool::"demo/send", action, resource) when { !context.session.labels.isEmpty() };
    """)
    server = world.accepted(tools=TOOLS)
    host = world.connect(server)
    for name in ("fetch", "send", "send", "read", "read", "read"):
        host.call(name)
    assert [call["name"] for call in server.calls] == ["send", "read", "read"]


def test_a_damaged_session_denies_and_only_a_person_ends_it(world):
    world.configure(LABELS)
    server = world.accepted(tools=TOOLS)
    host = world.connect(server)
    host.call("read")
    world.sql("UPDATE sessions SET state = '{'")
    assert code(host.call("send")) == "GATEWAY_ERROR"
    assert len(server.calls) == 1
    world.configure('confirm = "terminal"' + LABELS)
    for command in ("end", "forget"):
        world.etdi("session", command, status=2)
    world.configure(LABELS)
    world.etdi("session", "end")
    assert code(host.call("send")) is None


class Gateway:
    """The sessions feature with a connection of its own to the store, driven step by step."""

    def __init__(self, world):
        self.home = Home(world.home)
        self.feature = SessionTracking(self.home)

    def check(self, name, user=""):
        """Return the session as the call finds it. Nothing is added to it until `commit`."""
        call = CallContext("demo", Operation.of({"name": name}), Caller(user), config=self.home.config())
        call.is_scored, self.call = True, call
        Labelling(self.home).check(call)
        self.clearance = self.feature.check(call)
        return call.activity

    def commit(self):
        with self.home.database.transaction():
            self.clearance.commit()


def test_calls_that_overtake_each_other_lose_no_label_and_pass_no_rule(world):
    world.configure('session.data_flow = "deny"' + LABELS)
    gateways = [Gateway(world) for _ in range(3)]
    for gateway, name in zip(gateways, ("fetch", "read", "send"), strict=True):
        gateway.check(name)
    gateways[0].commit()
    gateways[1].commit()
    with pytest.raises(Overtaken):
        gateways[2].commit()
    activity = gateways[0].check("read")
    assert (activity.calls, sorted(activity.touched)) == (3, ["private", "untrusted"])
    assert gateways[0].check("send", "another user").touched == {}


def test_a_call_that_outlasts_its_session_labels_the_next(world, monkeypatch):
    world.configure(LABELS)
    gateway = Gateway(world)
    first = gateway.check("fetch")
    gateway.commit()
    Clock(monkeypatch).wait(2000)
    for reader in gateway.call.readers:
        reader(read_result(b"{}"), b"{}")
    later = gateway.check("send")
    assert later.session != first.session
    assert list(later.touched) == ["untrusted"]


@pytest.mark.parametrize("reading", ["context.session.requestCount > 1", "[context].isEmpty()"])
def test_calls_are_not_scored_until_a_rule_for_any_server_reads_the_session(world, reading):
    (world.home / "policies").mkdir()
    (world.home / "policies" / "all.cedar").write_text(
        "permit(principal, action, resource) when { context.time.hour >= 0 };"
    )
    host = world.connect(world.accepted())
    assert code(host.call()) is None
    assert json.loads(world.sql("SELECT state FROM sessions")[0][0])["previous"] == ""
    rule = f'forbid(principal in Server::"other", action, resource) when {{ {reading} }};'
    (world.home / "policies" / "other.cedar").write_text(rule)
    assert code(host.call()) is None
    assert json.loads(world.sql("SELECT state FROM sessions")[0][0])["previous"] == "demo/echo"
