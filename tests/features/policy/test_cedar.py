"""The ways in which Cedar, used naively, fails open or falls over."""

import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from etdi.core.operations import Signer
from etdi.store import policy_files
from support.world import tool

ALL = "permit(principal, action, resource);"
UNREPRESENTABLE = [100.5, None, 2**63, -(2**63) - 1, 1e300, float("inf"), "\ud800", {"\ud800": 1}]
ESCAPES = [
    {"__entity": {"type": "Tool", "id": "demo/echo"}},
    {"__extn": {"fn": "ip", "arg": "10.0.0.1"}},
    {"__extn": {"fn": "unknown", "arg": "x"}},
    {"__expr": "true"},
]


def test_no_policy_file_validates_nothing(desk):
    desk.definition = tool(inputSchema={"required": ["a"]})
    desk.write(ALL, ".#main.cedar")
    assert (desk.decide(), desk.record) == ("allow", {})


@pytest.mark.parametrize("text", ["", "// nothing yet\n", 'permit(principal == Tool::"demo/other", action, resource);'])
def test_a_file_turns_on_default_deny(desk, text):
    desk.write(text)
    assert desk.decide() == "POLICY_DENIED"


@pytest.mark.parametrize(
    ("scope", "outcome"),
    [
        ('principal == Tool::"demo/echo", action, resource', "allow"),
        ('principal in Tool::"demo/echo", action, resource', "allow"),
        ('principal is Tool in Server::"demo", action, resource == Server::"demo"', "allow"),
        ('principal is Tool, action in Action::"call", resource', "allow"),
        ('principal, action in [Action::"Write", Action::"Read"], resource', "allow"),
        ('principal, action == Action::"Write", resource', "POLICY_DENIED"),
        ("principal, action in [], resource", "POLICY_DENIED"),
        ('principal in Server::"other", action, resource', "POLICY_DENIED"),
        ('principal in Provider::"acme", action, resource', "POLICY_DENIED"),
    ],
)
def test_scope(desk, scope, outcome):
    desk.world.configure('[tools."demo/*"]\naction = "Read"')
    desk.write(f"permit({scope});")
    assert desk.decide() == outcome


@pytest.mark.parametrize(
    ("arguments", "outcome"),
    [
        ({"n": 99}, "allow"),
        ({"n": 99.0}, "allow"),
        ({"n": 100}, "POLICY_DENIED"),
        ({}, "POLICY_ERROR"),
        ({"n": "100"}, "POLICY_ERROR"),
        ({"n": 2**63 - 1}, "POLICY_ERROR"),
    ],
)
def test_an_erroring_forbid_denies(desk, arguments, outcome):
    desk.forbid("context.args.n + 1 > 100")
    assert desk.decide(arguments) == outcome
    assert outcome == "allow" or desk.denial.detail == {"policies": ["no"]}
    assert str(2**63 - 1) not in repr((desk.denial, desk.record))


@pytest.mark.parametrize("value", UNREPRESENTABLE + ESCAPES)
@pytest.mark.parametrize("test", ["context.args.n == principal", "context.args.list.contains(1)"])
def test_what_cedar_cannot_represent_denies_only_when_evaluated(desk, value, test):
    desk.forbid(f"context.args.look && context.args has n && {test}")
    assert desk.decide({"look": False, "n": value, "list": [2, value]}) == "allow"
    assert desk.decide({"look": True, "n": value, "list": [2, value]}) == "POLICY_ERROR"
    assert "cannot represent" in desk.denial.reason


def test_an_argument_cannot_read_as_an_entity(desk):
    desk.write('permit(principal, action, resource) when { context.args.who.name == "echo" };')
    assert desk.decide({"who": ESCAPES[0]}) == "POLICY_ERROR"
    assert desk.decide({"who": {"name": "echo", **ESCAPES[0]}}) == "allow"


JSON = st.recursive(
    st.sampled_from(UNREPRESENTABLE + ESCAPES) | st.integers() | st.text() | st.booleans(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(JSON, st.booleans())
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
def test_a_value_beside_the_one_that_is_read_changes_nothing(desk, value, stop):
    desk.forbid("{all: context.args}.all.stop")
    assert desk.decide({"stop": stop, "other": value}) == ("POLICY_DENIED" if stop else "allow")


@pytest.mark.parametrize("arguments", [{"Amount": 500}, {"amount": 1, "AMOUNT": 500}])
def test_a_name_in_another_case_cannot_hide_an_argument(desk, arguments):
    desk.forbid("context.args has amount && context.args.amount > 100")
    assert desk.decide(arguments) == "ARGUMENTS_INVALID"


def test_an_entity_read_by_its_name_has_its_attributes(desk):
    desk.forbid('Tool::"demo/echo" has labels')
    assert desk.decide() == "POLICY_DENIED"


def test_any_matching_permit_can_ask(desk):
    desk.write(ALL + '@id("big") @ask("It is large.") permit(principal, action, resource) when { context.args.n > 5 };')
    assert desk.decide({"n": 5}) == "allow"
    assert desk.decide({"n": 6}) == "ask"
    assert desk.ask.reason == "Policy big asks for approval. It is large."
    desk.write('@reason("Closed.")\nforbid(principal, action, resource);', "more.cedar")
    assert desk.decide({"n": 6}) == "POLICY_DENIED"
    assert desk.denial.reason.startswith("Policy more.cedar:1 forbids this call. Closed.")


def test_the_principal(desk):
    desk.world.configure('[tools."demo/echo"]\nlabels = ["egress"]\nprivilege = 2')
    desk.definition = tool(annotations={"readOnlyHint": True, "openWorldHint": "no"})
    desk.write("""permit(principal in Provider::"acme", action, resource) when {
        principal.signed && principal.provider == "acme" && principal.version like "2.*"
        && principal.permissions == ["mail.send"] && principal.labels == ["egress"] && principal.privilege == 2
        && principal.serverHints == {readOnly: true, destructive: false, idempotent: false, openWorld: true} };""")
    assert desk.decide(signer=Signer("acme", "echo", "2.1.0", ("mail.send",))) == "allow"
    assert desk.decide(signer=Signer("acme", "echo", "3.0.0", ("mail.send",))) == "POLICY_DENIED"
    assert desk.decide() == "POLICY_DENIED"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_as_people_save_it(desk, newline):
    text = (
        f'\ufeff// a; "b\n{ALL}\n\n// Path::"x"\nforbid(principal, action, resource) when {{ "(;//\\"" != "" }}; // end'
    )
    desk.write(text.replace("\n", newline))
    assert (desk.decide(), desk.denial.detail) == ("POLICY_DENIED", {"policies": ["main.cedar:5"]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALL.encode("utf-16"), "not UTF-8"),
        (ALL + "\nforbid(principal, action, resource)", "main.cedar:2: unexpected end of input; end the policy"),
        (ALL + 'forbid(principal, action, resource) when { "open };', "main.cedar:1"),
        ("permit(principal == ?principal, action, resource);", "template"),
        ('permit(principal, action, resource in Path::"notes");', "not absolute"),
        (b" " * (8 * 2**20 + 1), "more than 8 MiB"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_says_why(desk, text, cause):
    desk.write(text)
    assert desk.decide() == "POLICY_ERROR"
    assert cause in desk.denial.reason


def test_a_file_that_cannot_be_read_is_not_skipped(desk):
    desk.write(ALL)
    (desk.folder / "gone.cedar").symlink_to(desk.folder / "missing")
    assert desk.decide() == "POLICY_ERROR"


def test_a_policy_at_the_limits_works(desk):
    desk.forbid("(" * 49 + " || ".join(f"context.args.n == {n}" for n in range(250)) + ")" * 49)
    assert [desk.decide({"n": 249}), desk.decide({"n": 250})] == ["POLICY_DENIED", "allow"]


def test_the_record_holds_what_policies_read_but_no_argument(desk):
    desk.forbid('context.user.mfa || context.args.note == "x"')
    desk.decide({"note": "a secret"})
    assert desk.record["policy"]["context"] == {"user": {"mfa": False}}
    assert "secret" not in json.dumps(desk.record)


def test_strict_needs_a_policy_and_allows_no_dry_run(desk):
    desk.world.configure('profile = "strict"\n[policy]\ndry_run = true')
    assert desk.decide() == "POLICY_ERROR"
    desk.forbid("true")
    assert desk.decide() == "POLICY_DENIED"


@pytest.mark.parametrize("dated", [True, False])
def test_a_file_added_to_a_folder_that_was_long_unchanged_applies(desk, monkeypatch, dated):
    desk.write(ALL)
    now, mark = time.time() + 60, policy_files.mark
    monkeypatch.setattr(time, "time", lambda: now)
    if not dated:
        monkeypatch.setattr(policy_files, "mark", lambda path: mark(path) if path.endswith(".cedar") else (0, 0, 0, 0))
    assert desk.decide() == "allow"
    desk.write("forbid(principal, action, resource);", "more.cedar")
    now += 0 if dated else 1
    assert desk.decide() == "POLICY_DENIED"
