"""A clock that is set forward or back opens no gate, and deletes no record early. The gate runs in this process."""

import pytest

from etdi.core.config.monitoring import AuditSettings
from etdi.core.definitions.comparison import LiveLists, RunningServer
from etdi.core.operations import CALL_TOKEN, Operation, Outcome
from etdi.entrances.capture import refresh
from etdi.features.approvals.requests import Approvals
from etdi.features.chains.tokens import Tokens
from etdi.features.monitoring.retention import prune
from etdi.features.sessions.rules import Risk
from etdi.features.sessions.storage import SessionStore
from etdi.gate import Gate
from etdi.gate.baselines import BaselineTracker
from etdi.gate.context import NeedsApproval, Permit
from etdi.review import acceptance
from etdi.store.audit import Filter
from etdi.store.home import Home
from etdi.transports.target import Target
from support.clocks import Clock
from support.world import tool

DAY = 86400
YEAR = 365 * DAY
either_way = pytest.mark.parametrize("jump", [YEAR, 3600, -3600, -YEAR])


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def home(world):
    yield (home := Home(world.home))
    home.close()


class Door:
    """A gate for an accepted server with the tools a, b and c."""

    def __init__(self, world, home):
        refresh(home, "demo", Target(tuple(world.server(tools=[tool(name) for name in "abc"]).command)), {})
        acceptance.accept(home, "demo", home.servers.get("demo").fingerprint)
        self.gate, state = Gate(home, "demo"), home.servers.get("demo")
        self._baselines = BaselineTracker(self.gate)
        self._baselines.identify(RunningServer(state.source, state.served_by))
        view, _, snapshot = next(state.comparisons())
        self._live = LiveLists(view, snapshot)

    def admit(self, name, token=None):
        call = Operation.of({"name": name, "_meta": {"etdi/call": token} if token else {}})
        return self.gate.admit(call, self._baselines.compare(self._live))

    def code(self, name, token=None):
        """None if a permit was given, without which nothing is dispatched."""
        verdict = self.admit(name, token)
        return None if isinstance(verdict, Permit) else "ASKED" if isinstance(verdict, NeedsApproval) else verdict.code

    def nested(self):
        return self.code("b", token_of(self.admit("a")))


def token_of(permit):
    return permit.call.meta[CALL_TOKEN]


@pytest.fixture
def door(world, home, clock):
    (world.home / "chains.json").write_text('{"allowedChains": ["a->*"], "rateLimits": {"b": {"callsPerMinute": 1}}}')
    return Door(world, home)


@either_way
def test_a_rate_is_neither_reset_nor_stuck(door, clock, jump):
    assert door.nested() is None
    clock.jump(jump)
    clock.wait(30)
    assert door.nested() == "RATE_LIMIT_EXCEEDED"
    clock.wait(31)
    assert door.nested() is None


def test_a_rate_holds_over_a_restart_and_for_one_window_if_the_clock_went_back_too(door, clock):
    assert door.nested() is None
    for off in (10, -YEAR):
        clock.restart(off)
        assert door.nested() == "RATE_LIMIT_EXCEEDED"
    clock.wait(61)
    assert door.nested() is None


@either_way
def test_a_running_calls_token_holds_and_a_dead_one_stays_dead(door, home, clock, jump):
    running, ended = door.admit("a"), door.admit("a")
    door.gate.finish(ended, Outcome(False, "result"))
    abandoned = Tokens(home.database).issue(10**6, ("demo/a",), running.call.caller, "session")
    clock.wait(3600)
    door.gate.features["chains"]._tokens.renew()
    clock.jump(jump)
    door.gate.features["chains"]._tokens = Tokens(home.database)  # as a new gateway, which sweeps
    door.admit("a")
    assert [door.code("c", token) for token in (token_of(ended), abandoned)] == ["CALL_TOKEN_INVALID"] * 2
    assert door.code("c", token_of(running)) is None


@either_way
def test_a_session_keeps_its_labels_and_its_risk_and_still_idles_out(world, door, home, clock, jump):
    labels = 'tools."*/a".labels = ["private", "untrusted"]\ntools."*/b".labels = ["egress"]'
    world.configure(f'session = {{ data_flow = "deny", track = true }}\n{labels}')
    door.admit("a")
    SessionStore(home.database).change("", 1800, lambda found, now: found.after_result(Risk(80, (), now), now))
    clock.jump(jump)
    assert door.code("b") == "POLICY_DENIED"
    clock.wait(300)
    assert door.admit("c").call.activity.risk == 40
    clock.wait(1801)
    assert door.code("b") is None


@pytest.mark.parametrize(("waited", "jump"), [(0, YEAR), (0, -YEAR), (601, -30), (3600, -3600)])
def test_an_approval_never_outlives_its_time(world, door, clock, waited, jump):
    world.configure('ask = "always"')
    for expected in (None, "ASKED"):
        Approvals(door.gate.home).decide(door.admit("a").call.approval, True, by="owner")
        if expected:
            clock.wait(waited)
            clock.jump(jump)
        assert door.code("a") == expected


def kept(home):
    prune(home, AuditSettings(keep_days=30))
    return [record["server"] for record in home.audit.after(0, Filter({"event": ("denied",)}))]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("jumps", [[YEAR], [-YEAR], [YEAR, -YEAR], [-YEAR, YEAR]])
def test_no_record_goes_early_and_each_goes_in_the_end(home, clock, jumps, restart):
    names = ["before"]
    home.audit.append("denied", "before")
    kept(home)
    for jump in jumps:
        (clock.restart if restart else clock.jump)(jump)
        names.append(f"after {jump}")
        home.audit.append("denied", names[-1])
        assert kept(home) == names
    clock.wait(26 * DAY)
    assert kept(home) == names
    clock.wait(YEAR + 5 * DAY)
    assert kept(home) == []
    assert home.audit.verify().problem is None


def test_a_night_with_the_machine_off_delays_nothing(home, clock):
    home.audit.append("denied", "first")
    for _ in range(31):
        assert kept(home) == ["first"]
        clock.wait(DAY / 3)
        clock.restart(DAY * 2 / 3 - 1)
    assert kept(home) == []


def test_the_user_is_told_of_a_leap_and_may_vouch_for_the_clock(world, home, clock):
    clock.jump(-YEAR)
    home.audit.append("denied", "old")
    kept(home)
    told = world.etdi("audit", "prune", "--keep-days", 30).stdout
    assert "Dropped 0 records" in told
    assert "--trust-clock" in told
    assert world.etdi("audit", "prune", "--keep-days", 30, "--trust-clock").stdout == "Dropped 1 record.\n"
