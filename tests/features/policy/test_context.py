import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from etdi.core.operations import Caller, Chain

OPERATOR = """
[policy]
device.managed = true
claims.department = "https://example.com/unit"
[user]
department = "HR"
clearance = 3
roles = ["admin"]
mfa = true
"""


def seen(desk, **facts):
    """The context, from the record of a policy that reads all of it."""
    desk.forbid("context == {}")
    assert desk.decide(**facts) == "allow", desk.denial
    return json.loads(json.dumps(desk.record["policy"]["context"]))


def command(desk, program, more=""):
    desk.world.configure(
        f"[user]\nmfa = true\n[policy]\ncontext_command = {json.dumps([sys.executable, '-c', program])}\n{more}"
    )


def test_the_owner_is_described_by_the_configuration(desk):
    desk.world.configure(OPERATOR)
    context = seen(desk)
    assert context["user"] == {
        "id": "",
        "department": "HR",
        "clearance": 3,
        "roles": ["admin"],
        "mfa": True,
        "training": [],
    }
    assert context["device"]["managed"]
    assert context["chain"] == {"depth": 1, "caller": "", "tools": ["demo/echo"]}


def test_a_tokens_user_inherits_nothing_from_the_operator(desk):
    desk.world.configure(OPERATOR)
    context = seen(desk, caller=Caller("ann", {"sub": "ann"}))
    assert context["user"] == {"id": "ann", "department": "", "clearance": 0, "roles": [], "mfa": False, "training": []}
    assert not context["device"]["managed"]


def test_a_tokens_claims(desk):
    desk.world.configure(OPERATOR)
    claims = {"https://example.com/unit": "Sales", "clearance": "2", "amr": ["pwd", "mfa"], "training": ["gdpr"]}
    claims["device"] = {"encrypted": True, "vendor": "any"}
    context = seen(desk, caller=Caller("ann", claims, roles=("staff",)))
    assert list(context["user"].values()) == ["ann", "Sales", 2, ["staff"], True, ["gdpr"]]
    assert context["device"]["encrypted"]
    assert desk.decide(caller=Caller("ann", {"clearance": "top"})) == "POLICY_ERROR"


def test_the_chain(desk):
    chain = seen(desk, chain=Chain(("a/x", "b/y", "demo/echo")))["chain"]
    assert (chain["depth"], chain["caller"]) == (3, "b/y")


def test_time_is_in_the_configured_zone(desk):
    desk.world.configure('[policy]\ntimezone = "Asia/Kathmandu"')
    before = datetime.now(UTC)
    time = seen(desk)["time"]
    now = datetime.fromisoformat(time["now"])
    assert before - timedelta(minutes=1) < now <= datetime.now(UTC)
    local = now + timedelta(hours=5, minutes=45)
    assert (time["weekday"], time["hour"], time["minute"]) == (local.isoweekday(), local.hour, local.minute)
    desk.forbid('context.time.now > datetime("2020-01-01")')
    assert desk.decide() == "POLICY_DENIED"


@pytest.mark.parametrize(("seconds", "runs"), [(0, "xx"), (600, "x")])
def test_a_command_adds_to_the_configuration(desk, seconds, runs):
    program = """open("runs", "a").write("x"); print('{"user": {"clearance": 2}}')"""
    command(desk, program, f"context_seconds = {seconds}\ntimeout_seconds = 60")
    desk.write("permit(principal, action, resource) when { context.user.mfa && context.user.clearance == 2 };")
    assert [desk.decide(), desk.decide()] == ["allow", "allow"]
    assert (desk.world.home / "runs").read_text() == runs


@pytest.mark.parametrize(
    ("program", "seconds", "cause"),
    [
        ("print('{}'); exit(3)", 60, "status 3"),
        ("print('yes')", 60, "expected JSON"),
        ("""print('{"device": {"manged": true}}')""", 60, "manged"),
        ("""print('{"session": {"riskScore": 0}}')""", 60, "session"),
        ("import time; time.sleep(60)", 0.2, "in time"),
    ],
)
def test_a_failing_command_denies(desk, program, seconds, cause):
    command(desk, program, f"timeout_seconds = {seconds}")
    desk.forbid("context.device.managed")
    assert desk.decide() == "POLICY_ERROR"
    assert cause in desk.denial.reason


def test_a_session_that_was_not_tracked_is_not_taken_for_a_new_one(desk):
    desk.forbid('context.session.labels.contains("untrusted")')
    assert [desk.decide(), desk.decide(activity=None)] == ["allow", "POLICY_ERROR"]
