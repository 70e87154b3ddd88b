"""Each signal on a plain history. `benchmarks/anomalies.py` measures them on noisy ones."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.features.sessions.anomaly import UNUSUAL, Habits, Observation, Usage, score_call, score_result
from etdi.features.sessions.rules import Session
from etdi.features.sessions.traits import describe
from support.host import code
from support.world import eventually

USUAL = {"to": "team@example.com", "body": "Hello."}


class User:
    def __init__(self, rounds=100):
        self.habits, self.usages, self.session, self.now = Habits(), defaultdict(Usage), Session("", 0, 0), 1000
        self.worst = max((self.call(tool).score for _ in range(rounds) for tool in "abcd"), default=0)

    def call(self, tool="a", arguments=USUAL, gap=10):
        self.now += gap
        seen = Observation.of(tool, arguments, self.session, self.now)
        risk = score_call(self.habits, self.usages[tool], seen)
        self.session = self.session.after_call(tool, {}, risk, self.now)
        self.habits.learn(seen)
        self.usages[tool].learn(seen, 500)
        return risk


def test_habit_scores_nothing_and_so_does_anything_without_history():
    assert User().worst == 0
    assert User(rounds=5).call("z", {"url": "https://new.example/" + "x" * 10**5}, gap=0).score == 0


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (USUAL | {"bcc": "team@example.com"}, "name and type"),
        (USUAL | {"body": ["Hello."]}, "name and type"),
        (USUAL | {"body": "x" * 5000}, "times the usual size"),
        (USUAL | {"to": "team@attacker.example"}, "host or mail domain"),
        (USUAL | {"body": "https://example.com@attacker.example/"}, "host or mail domain"),
    ],
)
def test_unusual_arguments(arguments, reason):
    risk = User().call(arguments=arguments)
    assert risk.score >= UNUSUAL
    assert reason in risk.reasons[0]


def test_one_odd_step_is_a_slip_and_several_are_unusual():
    user = User()
    first, *_, last = (user.call(tool) for tool in "cbad")
    assert first.score < UNUSUAL <= last.score
    assert "unusual order" in last.reasons[0]
    assert 0 < User().call("new").score < UNUSUAL


def test_a_burst_does_not_excuse_itself_and_its_risk_fades():
    user = User()
    risks = [user.call(gap=0.05) for _ in range(100)]
    assert risks[-1].score >= risks[20].score >= UNUSUAL
    assert "calls in ten seconds" in risks[-1].reasons[0]
    assert user.session.risk.score_at(user.now + 300) == risks[-1].score // 2


def test_a_large_result():
    usage = User().usages["a"]
    assert score_result(usage, "a", 700, 0).score == 0
    assert score_result(usage, "a", 10**5, 0).score >= UNUSUAL


def test_where_every_destination_is_new_one_more_is_no_news_and_memory_is_bounded():
    user = User(rounds=0)
    assert max(user.call(arguments={"url": f"https://{number}.example"}).score for number in range(500)) == 0
    assert len(user.usages["a"].destinations.counts) <= 128


_text = st.text(st.sampled_from("a.:/@[]\ud800 "))


@given(st.recursive(_text | st.none() | st.floats(), lambda inner: st.lists(inner) | st.dictionaries(_text, inner)))
def test_any_arguments_can_be_described(arguments):
    shape, size, destinations = describe(arguments)
    assert 1 <= len(shape) <= 16
    assert size >= 0
    assert "".join(shape + destinations).isascii()


def test_history_outlives_a_gateway_is_not_taught_by_denials_and_fails_closed(world):
    (world.home / "policies").mkdir()
    policy = "permit(principal, action, resource) when { context.session.riskScore < 50 };"
    (world.home / "policies" / "risk.cedar").write_text(policy)
    server = world.accepted()
    host = world.connect(server)
    assert {code(host.call(arguments=USUAL)) for _ in range(100)} == {None}
    host.close()

    host, odd = world.connect(server), USUAL | {"to": "team@attacker.example"}
    assert {code(host.call(arguments=odd)) for _ in range(3)} == {"POLICY_DENIED"}
    assert "mail domain" in world.audit("--event", "denied")[-1]["risk_reasons"][0]
    assert "example.com" not in str(world.sql("SELECT * FROM history"))

    world.sql("UPDATE history SET model = 'nonsense'")
    host = world.connect(server)
    assert code(host.call(arguments=USUAL)) == "POLICY_DENIED"
    assert world.audit("--event", "denied")[-1]["risk"] == 100
    assert len(server.calls) == 100
    world.etdi("session", "forget")
    assert code(host.call(arguments=odd)) is None


def test_a_score_denies_nothing_by_itself_and_a_result_raises_the_sessions(world):
    world.configure("session.track = true")
    host = world.connect(world.accepted())
    for _ in range(40):
        host.call(arguments={"size": 100})
    eventually(lambda: world.json("session", "--json")["sessions"][0]["learnedFrom"] == 40)
    assert [code(host.call(arguments={"size": size})) for size in (10**6, 100)] == [None, None]
    assert world.audit("--event", "allowed")[-1]["risk"] >= UNUSUAL
    assert "demo/echo gave a result" in world.etdi("session").stdout
