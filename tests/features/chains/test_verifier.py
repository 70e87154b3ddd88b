"""The rules and the five checks, with no process and no store."""

import json
import sys

import pytest

from etdi.core import config
from etdi.core.errors import ConfigError
from etdi.core.verdict import Denied
from etdi.features.chains.rules import Window, verify, verify_rate
from etdi.features.chains.settings import parse

LISTS = {
    "allowedChains": [
        "data-fetcher->data-analyzer",
        "workflow-orchestrator->*",
        "ci/* -> deploy/stage-*",
        "report-*->mail[1]",
        "report-*->files//dir/",
    ],
    "deniedChains": ["*->credential-manager"],
}
CHAINING = "UNAUTHORIZED_TOOL_CHAINING"
COMMA = ": JSON has no comma after a last item" if sys.version_info < (3, 13) else "trailing comma"


def rules(**keys):
    return parse(json.dumps(keys).encode(), "chains.json")


def verdict(check, *arguments):
    try:
        return check(*arguments)
    except Denied as denied:
        return denied.denial.code


def judge(given, *tools, ambiguous=(), held=0, needed=0):
    return verdict(verify, given, tools, frozenset(ambiguous), held, needed)


def test_the_first_failing_check_gives_the_code():
    keys, found = {"maxCallDepth": 2}, []
    for loosened in ({}, {"maxCallDepth": 3}, {"allowCircularCalls": True}, {"defaultChainPolicy": "allow"}):
        keys |= loosened
        found.append(judge(rules(**keys), "s/a", "s/b", "s/a", needed=1))
    assert found == ["EXCESSIVE_CALL_DEPTH", "CIRCULAR_DEPENDENCY_DETECTED", CHAINING, "PRIVILEGE_ESCALATION_ATTEMPT"]


@pytest.mark.parametrize("tools", ["aa", "aba", "abb", "abcb"])
def test_a_cycle_through_any_tool_of_the_chain(tools):
    assert judge(rules(defaultChainPolicy="allow"), *(f"s/{name}" for name in tools)) == "CIRCULAR_DEPENDENCY_DETECTED"


def test_the_default_depth_is_ten():
    tools, anything = [f"s/t{number}" for number in range(11)], rules(defaultChainPolicy="allow")
    assert judge(anything, *tools[:10]) is None
    assert judge(anything, *tools) == "EXCESSIVE_CALL_DEPTH"


@pytest.mark.parametrize(
    ("caller", "callee", "expected"),
    [
        ("a/data-fetcher", "b/data-analyzer", None),
        ("b/data-analyzer", "a/data-fetcher", CHAINING),
        ("a/workflow-orchestrator", "b/anything", None),
        ("a/workflow-orchestrator", "b/credential-manager", CHAINING),
        ("ci/build", "deploy/stage-eu", None),
        ("ci/build", "deploy/production", CHAINING),
        ("other/ci/build", "deploy/stage-eu", CHAINING),
        ("other/a/data-fetcher", "b/data-analyzer", CHAINING),
        ("a/report-daily", "b/mail[1]", None),
        ("a/report-daily", "files//dir/", None),
    ],
)
def test_lists(caller, callee, expected):
    assert judge(rules(**LISTS), caller, callee) == expected


def test_a_name_that_two_servers_offer_allows_neither_and_denies_both():
    assert judge(rules(allowedChains=["a->b"]), "s/a", "t/b", ambiguous="b") == CHAINING
    assert judge(rules(allowedChains=["a->b"]), "s/a", "t/b", ambiguous="a") == CHAINING
    assert judge(rules(allowedChains=["a->b*"]), "s/a", "t/b", ambiguous="b") == CHAINING
    assert judge(rules(allowedChains=["a->t/b"]), "s/a", "t/b", ambiguous="b") is None
    assert judge(rules(allowedChains=["a->*"]), "s/a", "t/b", ambiguous="b") is None
    assert judge(rules(allowedChains=["*->*"], deniedChains=["a->b"]), "s/a", "t/b", ambiguous="b") == CHAINING


def test_a_tools_name_cannot_pass_for_a_servers():
    given, settings = rules(allowedChains=["*-prod/*->*"]), config.parse(b'tools."*-prod/*".privilege = 9', "etdi.toml")
    assert [judge(given, caller, "s/b") for caller in ("eu-prod/a/b", "evil/eu-prod/a")] == [None, CHAINING]
    assert [settings.tool("eu-prod", "a/b").privilege, settings.tool("evil", "eu-prod/a").privilege] == [9, 0]


def test_escalation_needs_leave_and_an_approver():
    def escalating(held=1, **policy):
        return judge(rules(allowedChains=["*->*"], privilegeEscalationPolicy=policy), "s/a", "s/b", held=held, needed=2)

    assert escalating(held=2) is None
    assert escalating(approvers=["manager"]) == escalating(allowEscalation=True) == "PRIVILEGE_ESCALATION_ATTEMPT"
    assert escalating(allowEscalation=True, approvers=["manager"]).roles == ("manager",)


def test_the_limit_is_the_strictest_that_names_either_tool():
    limits = {
        "default": {"callsPerMinute": 2},
        "a": {"callsPerMinute": 50, "callsPerHour": 60},
        "s/b": {"callsPerMinute": 20, "callsPerHour": 900},
        "c": {"callsPerHour": 7},
    }
    given = rules(rateLimits=limits)
    assert given.limits("s/a", "s/b") == (20, 60)
    assert given.limits("s/x", "s/c") == (2, 7)
    assert given.limits("s/x", "s/y") == (2, 100)
    assert given.limits("s/a", "s/default") == (50, 60)
    assert rules().limits("s/x", "s/y") == (10, 100)


def test_windows_slide():
    minute, hour = Window(60, 10, None), Window(3600, 100, None)
    assert verdict(verify_rate, Window(60, 10, 59.9), hour) == "RATE_LIMIT_EXCEEDED"
    assert verdict(verify_rate, minute, Window(3600, 100, 3599.9)) == "RATE_LIMIT_EXCEEDED"
    assert verdict(verify_rate, Window(60, 10, 60), Window(3600, 100, 3600)) is None
    assert verdict(verify_rate, Window(60, 0, None), hour) == "RATE_LIMIT_EXCEEDED"


def test_each_denial_says_why():
    def said(check, *arguments):
        with pytest.raises(Denied) as denied:
            check(*arguments)
        reason, advice, rest = denied.value.denial.reason.partition(" Ask the user what to do.")
        assert advice and not rest
        return reason, denied.value.denial.detail

    def why(*tools, ambiguous=(), **keys):
        return said(verify, rules(**keys), tools, frozenset(ambiguous), 1, 2)

    assert why("s/a", "s/b", maxCallDepth=1) == ("Calls may be nested only 1 deep.", {"depth": 2, "limit": 1})
    assert why("s/a", "s/a") == ("This tool is already running further up the same chain of calls.", {})
    unlisted = "The calling tool may not call this one."
    assert why("s/a", "s/b") == (unlisted, {})
    twins = f"{unlisted} Two servers offer a tool of one of their names, so a rule must name the server too."
    assert why("s/a", "s/b/c", ambiguous=["b/c"]) == (twins, {})

    higher, keys = "A tool of privilege 1 called one of 2.", {"defaultChainPolicy": "allow"}
    assert why("s/a", "s/b", **keys) == (higher, {})
    keys["privilegeEscalationPolicy"] = policy = {"allowEscalation": True}
    assert why("s/a", "s/b", **keys) == (f"{higher} That needs an approver, and none is named.", {})
    policy["approvers"] = ["manager"]
    assert judge(rules(**keys), "s/a", "s/b", held=1, needed=2).reason == higher

    full, minute = "The calling tool has reached its limit of calls to this one,", Window(60, 3, 1)
    assert said(verify_rate, minute, Window(3600, 9, None)) == (f"{full} 3 a minute.", {"limit": 3, "seconds": 60})
    assert said(verify_rate, minute, Window(3600, 9, 1)) == (f"{full} 9 an hour.", {"limit": 9, "seconds": 3600})


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"maxCalDepth": 3}', "unknown key `maxCalDepth`"),
        ('{"maxCallDepth": -1}', "json: maxCallDepth: "),
        ('{"maxCallDepth": true}', "maxCallDepth"),
        ('{"defaultChainPolicy": "permit"}', "defaultChainPolicy"),
        ('{"rateLimits": {"search": {"callsPerMinute": -5}}}', "rateLimits.search.callsPerMinute"),
        ('{"rateLimits": {"search": {"callsPerHour": null}}}', "rateLimits.search.callsPerHour"),
        ('{"rateLimits": {"search": {"perDay": 5}}}', "perDay"),
        ('{"rateLimits": {"a->b": {}}}', "a->b"),
        ('{"alertThresholds": {"rateLimitViolations": -1}}', "alertThresholds.rateLimitViolations"),
        ('{"privilegeEscalationPolicy": {"approver": []}}', "approver"),
        *((f'{{"deniedChains": ["{bad}"]}}', bad) for bad in ("a=>b", "a->", "a->b->c", "a-->b", "a->>b", "s/->b")),
        ('{"deniedChains": ["s / a->b"]}', "json: deniedChains: 's / a->b'"),
        ('{"allowedChains": ["a<->b"]}', "json: allowedChains: 'a<->b'"),
        ('{"deniedChains": ["a->b,c"]}', "a->b,c"),
        ('{"deniedChains": ["a->b\u200b"]}', "a->b\\u200b"),
        ('{"deniedChains": ["a->b"], "deniedChains": []}', "`deniedChains` is given twice"),
        ("{\n// none\n}", "line 2, column 1: JSON has no comments"),
        ("# none", "JSON has no comments"),
        ('{"allowedChains": ["a->b", ]}', COMMA),
        ('{"maxCallDepth": 3,\n}', COMMA),
        ('{"maxCallDepth": }', "Expecting value"),
        ("{'maxCallDepth': 3}", "double quotes"),
        ("\n", ": the file is empty; write {} for the defaults"),
        ("[]", "object"),
    ],
)
def test_a_bad_file_is_an_error_that_names_the_fault(text, named):
    with pytest.raises(ConfigError, match=r"^chains\.json: ") as error:
        parse(text.encode(), "chains.json")
    assert named in str(error.value)


def test_files_as_editors_save_them():
    assert parse(b'\xef\xbb\xbf{\r\n"maxCallDepth": 3\r\n}\r\n', "chains.json").max_call_depth == 3
    with pytest.raises(ConfigError, match="not UTF-8"):
        parse("{}".encode("utf-16"), "chains.json")
