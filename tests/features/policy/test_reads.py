"""Prompts and resources in Cedar, and in the commands. `tests/gate/test_operations.py` has them in gateways."""

import re

import cedarpy
import pytest

from etdi.core.config import parse
from etdi.features.policy import engines, lint
from etdi.features.policy.denied_reads import Readable
from support.world import tool

ALL = "permit(principal, action, resource);"
TRIAGE = {"name": "triage", "arguments": [{"name": "path"}]}
TEMPLATE = "tracker://issues/{id}"
OFFERS = {"prompts": [TRIAGE], "resourceTemplates": [{"name": "issue", "uriTemplate": TEMPLATE}]}
BOTH = ["the prompt demo/triage is denied", "the resources of demo are denied"]


@pytest.mark.parametrize(
    ("scope", "resource", "prompt"),
    [
        ('principal in Server::"demo", action in Action::"call", resource', True, True),
        ('principal, action == Action::"read", resource == Server::"demo"', True, True),
        ('principal == Resource::"demo/file:///a", action, resource', True, False),
        ('principal == Prompt::"demo/echo", action, resource', False, True),
        ('principal == Tool::"demo/echo", action, resource', False, False),
        ("principal is Tool, action, resource", False, False),
        ('principal, action == Action::"call", resource', False, False),
        ('principal, action == Action::"Pay", resource', False, False),
    ],
)
def test_scope(desk, scope, resource, prompt):
    desk.world.configure('[tools."demo/*"]\naction = "Pay"')
    desk.write(f"permit({scope});")
    expected = ["allow" if allowed else "POLICY_DENIED" for allowed in (resource, prompt)]
    assert [desk.read("file:///a"), desk.prompt("echo")] == expected


def test_an_unclear_file_uri_is_refused_only_where_paths_matter(desk):
    desk.write(ALL)
    assert desk.read("file://documents/a") == "allow"
    desk.world.configure('[servers.demo]\npermissions = ["fs:read:/data"]')
    uris = ["file://documents/a", "file:///etc/a", "file:///data/a", "notes://a"]
    assert [desk.read(uri) for uri in uris] == ["POLICY_DENIED", "POLICY_DENIED", "allow", "allow"]


def test_a_uri_cannot_climb_out_of_a_permit(desk):
    desk.write('permit(principal is Resource, action, resource) when { principal.name like "notes://a/open/*" };')
    assert [desk.read(uri) for uri in ("notes://a/open/b%20c", "notes://a/open/./b/")] == ["allow", "allow"]
    for uri in ("notes://a/open/../b", "notes://a/open/%2E%2e/b", "notes://a/open/\ud800", "notes://a/open/" * 2000):
        assert desk.read(uri) == "POLICY_DENIED"


def test_a_prompts_arguments_are_judged_as_a_tools_are(desk):
    desk.world.configure('[tools."demo/*"]\nresources = ["/path"]')
    desk.forbid('resource in Path::"/secret" || (context.args has who && context.args.who == "eve")')
    outcomes = [desk.prompt("triage", each) for each in ({"path": "/open"}, {"path": "/secret/a"}, {"who": "eve"})]
    assert outcomes == ["allow", "POLICY_DENIED", "POLICY_DENIED"]
    assert desk.prompt("triage", {"who": ["eve"]}) == desk.prompt("triage", ["eve"]) == "ARGUMENTS_INVALID"


def findings(text, templates=(TEMPLATE,)):
    config, (rules, errors) = parse(b"", "etdi.toml"), engines.parse({"a.cedar": text})
    assert not errors
    pay = tool("pay", inputSchema={"properties": {"amount": {"type": "integer"}}, "required": ["amount"]})
    readables = [Readable.of_prompt("demo", TRIAGE), Readable.of_resources("demo", list(templates))]
    return lint.findings(rules, [lint.AcceptedTool.of("demo", pay, config)], config, readables)


def when(condition, effect="permit"):
    return f"{effect}(principal, action, resource) when {{ {condition} }};"


@pytest.mark.parametrize(
    ("text", "denied"),
    [
        (ALL, []),
        (when("context.user.mfa"), []),
        (when("principal.serverHints.readOnly"), []),
        (ALL + when("context.args has amount && context.args.amount > 1", "forbid"), []),
        ('forbid(principal, action == Action::"read", resource);', []),
        ('permit(principal == Tool::"demo/pay", action, resource);', BOTH),
        ('permit(principal, action == Action::"call", resource);', BOTH),
        ('permit(principal in Provider::"acme", action, resource);', BOTH),
        (when('context.user.mfa && ["pay"].contains(principal.name)'), BOTH),
        (when("context.args.amount < 5"), BOTH),
        (ALL + when("context.args.amount > 5", "forbid"), BOTH),
        (ALL + when("!principal.signed", "forbid"), BOTH),
        ('permit(principal == Resource::"demo/tracker://me", action, resource);', BOTH[:1]),
        (when('principal.name like "tracker://me/*"'), BOTH[:1]),
        (when('context.args has uri && context.args.uri like "*a"'), BOTH[:1]),
        ("permit(principal is Prompt, action, resource);", BOTH[1:]),
        (
            'permit(principal is Resource, action, resource in Path::"/a");',
            [BOTH[0], "the resources of demo, other than some files and web addresses, are denied"],
        ),
    ],
)
def test_check_names_what_is_always_denied(text, denied):
    assert [finding.message.partition(", as ")[0] for finding in findings(text)] == denied


def test_a_permit_that_errors_on_a_read_must_be_narrowed_too():
    message = findings(when("context.args.amount < 5"))[0].message
    assert "policy a.cedar:1 meets an error there and no permit can match" in message
    assert "write `principal is Tool`" in message
    assert 'add: permit (principal == Prompt::"demo/triage"' in message


def test_resources_that_a_server_may_not_have_are_only_a_note():
    (finding,) = findings("permit(principal is Prompt, action, resource);", templates=())
    assert finding.level == "note"


@pytest.mark.parametrize(
    ("scope", "start"),
    [
        ('principal == Prompt::"demo/triag", action', 'Prompt::"demo/triag" is not an accepted prompt; did you mean'),
        ('principal == Resource::"tracker://me", action', 'Resource::"tracker://me" names no server'),
        ('principal == Resource::"new/tracker://me", action', 'Resource::"new/tracker://me" is not checked'),
        ('principal, action == Action::"call"', "it leaves out the actions read"),
    ],
)
def test_a_forbid_that_would_miss_a_read_gets_one_finding(scope, start):
    assert [finding.message[: len(start)] for finding in findings(f"{ALL}forbid({scope}, resource);")] == [start]


def test_the_permits_that_check_suggests_are_valid_and_enough(world, desk):
    world.accepted(**OFFERS)
    desk.write('permit(principal == Tool::"demo/echo", action, resource);')
    permits = "\n".join(re.findall(r"add: (.*)", world.etdi("policy", "check", "--strict", status=1).stdout))
    assert (desk.read("tracker://me"), desk.prompt("triage")) == ("POLICY_DENIED", "POLICY_DENIED")
    desk.write(permits, "reads.cedar")
    assert (desk.read("tracker://me"), desk.prompt("triage")) == ("allow", "allow")
    assert world.json("policy", "check", "--strict", "--json")["findings"] == []
    on_uri = 'forbid(principal is Resource, action, resource) when { context.args has uri && context.args.uri == "" };'
    assert cedarpy.validate_policies(permits + on_uri, world.json("policy", "schema"))


def test_a_table_and_explain_take_prompts_and_resources(world, desk):
    world.accepted(**OFFERS)
    desk.write('@id("mine") permit(principal, action, resource) when { principal.name like "tracker://me/*" };')
    rows = [
        ("allow", 'resource = "demo/tracker://me/inbox"'),
        ("deny", f'resource = "demo/{TEMPLATE}"\ncompletion = true'),
        ("deny", 'prompt = "demo/triage"'),
        ("deny", ""),
    ]
    cases = "".join(f'[[case]]\nname = "a"\nexpect = "{expect}"\n{subject}\n' for expect, subject in rows)
    desk.write(f'[defaults]\ntool = "demo/echo"\narguments.n = 1\n{cases}', "tests.toml")
    assert world.json("policy", "test", "--json")["passed"] == 4
    assert "Permitted by mine." in world.etdi("policy", "explain", "--resource", "demo/tracker://me/inbox").stdout
    assert "deny: demo/triage (prompts/get)" in world.etdi("policy", "explain", "--prompt", "demo/triage").stdout
    assert "not an accepted server" in world.etdi("policy", "explain", "--resource", "dmeo/a:b", status=2).stderr
