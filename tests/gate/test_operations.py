"""Reads, subscriptions, prompts and completions pass the gate as calls do. The server's log proves each denial."""

import json

import pytest

from entrances.serve.gateway import Gateway, table
from support.host import LEGACY, MODERN
from support.identity import IdentityProvider

INBOX = "tracker://me/inbox"
TEMPLATE = "tracker://issues/{id}"
OFFERS = {"prompts": [{"name": "triage"}], "resourceTemplates": [{"name": "issue", "uriTemplate": TEMPLATE}]}
ALL = "permit(principal, action, resource);\n"
TYPED = {"name": "id", "value": "1"}


def write_policy(world, text):
    (world.home / "policies").mkdir(exist_ok=True)
    (world.home / "policies" / "main.cedar").write_text(text)


def subscription(era, *uris):
    if era == MODERN:
        return "subscriptions/listen", {"notifications": {"resourceSubscriptions": list(uris)}}
    return "resources/subscribe", {"uri": uris[0]}


def operations(era):
    """Each request, with the name in its audit record."""
    return [
        ("resources/read", {"uri": INBOX}, INBOX),
        (*subscription(era, INBOX), INBOX),
        ("prompts/get", {"name": "triage"}, "triage"),
        ("completion/complete", {"ref": {"type": "ref/prompt", "name": "triage"}, "argument": TYPED}, "triage"),
        ("completion/complete", {"ref": {"type": "ref/resource", "uri": TEMPLATE}, "argument": TYPED}, TEMPLATE),
    ]


def denial(response):
    """The code of a denial, which must be a JSON-RPC error, or None for a result."""
    return response["error"]["data"]["etdi/decision"]["code"] if "error" in response else None


def received(server, era):
    return sum(len(server.received(method)) for method in {method for method, _, _ in operations(era)})


def records(audit, event, *keys):
    return [tuple(record.get(key) for key in keys) for record in audit if record["event"] == event]


def uris_read(server):
    return [request["params"]["uri"] for request in server.received("resources/read")]


def test_a_permit_for_a_tool_covers_no_other_operation_and_one_for_the_server_covers_all(world, era):
    server = world.accepted(**OFFERS)
    write_policy(world, 'permit(principal == Tool::"demo/echo", action, resource);')
    host, asked = world.connect(server, era), operations(era)
    assert [denial(host.request(method, params)) for method, params, _ in asked] == ["POLICY_DENIED"] * 5
    assert received(server, era) == 0

    write_policy(world, '@id("whole") permit(principal in Server::"demo", action in Action::"call", resource);')
    assert [denial(host.request(method, params)) for method, params, _ in asked] == [None] * 5
    assert received(server, era) == 5
    host.close()
    audit, expected = world.audit(), [(method, name) for method, _, name in asked]
    assert records(audit, "denied", "method", "tool", "code") == [(*each, "POLICY_DENIED") for each in expected]
    assert records(audit, "allowed", "method", "tool") == records(audit, "executed", "method", "tool") == expected
    assert [policy["policies"] for (policy,) in records(audit, "allowed", "policy")] == [["whole"]] * 5

    for seq, method in records(audit, "denied", "seq", "method")[1:3]:
        report = world.json("policy", "explain", seq, "--json")
        assert (report["method"], report["logged"]["decision"], report["now"]["decision"]) == (method, "deny", "allow")


def test_operations_on_an_unaccepted_server_are_denied_and_recorded(world, era):
    server = world.server(**OFFERS)
    host, asked = world.connect(server, era), operations(era)
    assert [denial(host.request(method, params)) for method, params, _ in asked] == ["BASELINE_MISSING"] * 5
    assert received(server, era) == 0
    expected = [(method, name, "BASELINE_MISSING") for method, _, name in asked]
    assert records(world.audit(), "denied", "method", "tool", "code") == expected


def test_a_forbid_on_a_path_or_a_uri_holds_however_it_is_written(world, era, tmp_path):
    server, secret = world.accepted(), (tmp_path / "secret").as_uri()
    write_policy(
        world,
        f'{ALL}forbid(principal, action, resource in Path::"{tmp_path}/secret");\n'
        f'forbid(principal == Resource::"demo/{INBOX}", action == Action::"read", resource);',
    )
    host, fine = world.connect(server, era), [(tmp_path / "open.txt").as_uri(), "tracker://me/outbox"]
    forbidden = [f"{secret}/key", f"{tmp_path.as_uri()}/open/../secret/key", f"{tmp_path.as_uri()}/%73ecret"]
    forbidden += [secret.replace("file", "FILE", 1), f" {secret}", f"{tmp_path}/secret/key"]
    forbidden += [INBOX, "TRACKER://me/inbox", "tracker://me/a/../inbox", "tracker://me/%69nbox", f"{INBOX}\n"]
    for uri in forbidden:
        assert denial(host.request("resources/read", {"uri": uri})) == "POLICY_DENIED", uri
    assert [denial(host.request("resources/read", {"uri": uri})) for uri in fine] == [None, None]
    assert uris_read(server) == fine

    method, params = subscription(era, *([] if era == LEGACY else fine), f"{secret}/key")
    assert denial(host.request(method, params)) == "POLICY_DENIED"
    assert server.received(method) == []


def test_a_read_that_a_permit_asks_about_waits_for_the_user(world, era):
    server = world.accepted()
    world.configure('ask = "always"')  # it is about tool calls only
    write_policy(
        world, f'{ALL}@ask("It is your mail.") permit(principal == Resource::"demo/{INBOX}", action, resource);'
    )
    host = world.connect(server, era)
    assert denial(host.request("resources/read", {"uri": "tracker://news"})) is None
    waiting = host.request("resources/read", {"uri": INBOX})
    assert (denial(waiting), uris_read(server)) == ("APPROVAL_REQUIRED", ["tracker://news"])
    approval = waiting["error"]["data"]["etdi/decision"]["approval"]
    world.etdi("approve", approval)
    assert [denial(host.request("resources/read", {"uri": INBOX})) for _ in range(2)] == [None, "APPROVAL_REQUIRED"]
    assert uris_read(server) == ["tracker://news", INBOX]

    prompted, allow = (
        world.connect(server, era, {"elicitation": {}}),
        {"action": "accept", "content": {"decision": "allow"}},
    )
    if era == MODERN:
        question = prompted.request("resources/read", {"uri": INBOX})["result"]
        ((key, asked),) = question["inputRequests"].items()
        answer = {"requestState": question["requestState"], "inputResponses": {key: allow}}
        read = prompted.send("resources/read", {"uri": INBOX, **answer})
    else:
        read, asked = prompted.send("resources/read", {"uri": INBOX}), prompted.expect("elicitation/create")
        prompted.write({"id": asked["id"], "result": allow})
    assert "It is your mail." in asked["params"]["message"]
    assert (denial(prompted.response(read)), uris_read(server)) == (None, ["tracker://news", INBOX, INBOX])
    assert ("resources/read", INBOX, approval) in records(world.audit(), "allowed", "method", "tool", "approval")


def test_one_subscription_can_hold_several_resources_that_need_approval(world):
    server = world.accepted()
    write_policy(world, f"@ask {ALL}")
    host, (method, params) = world.connect(server, MODERN), subscription(MODERN, INBOX, "tracker://me/outbox")
    for _ in range(2):
        waiting = host.request(method, params)
        assert (denial(waiting), server.received(method)) == ("APPROVAL_REQUIRED", [])
        world.etdi("approve", waiting["error"]["data"]["etdi/decision"]["approval"])
    assert denial(host.request(method, params)) is None


@pytest.fixture(scope="module")
def idp(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("idp")) as provider:
        yield provider


def test_under_serve_a_user_who_is_denied_everything_reads_nothing(world, idp, era):
    server = world.accepted("tracker", **OFFERS)
    world.configure(f'notify = false\n[serve.auth]\nissuer = "{idp.issuer}"\n{table(server)}')
    write_policy(world, 'permit(principal, action, resource) when { context.user.id == "alice" };')
    with Gateway(world) as gateway:
        alice, bob = (
            gateway.client("tracker", era, idp.token(gateway.url("tracker"), claims={"sub": name}))
            for name in ("alice", "bob")
        )
        asked = operations(era)
        assert [denial(bob.request(method, params).next()) for method, params, _ in asked] == ["POLICY_DENIED"] * 5
        assert received(server, era) == 0
        assert INBOX in json.dumps(alice.request("resources/read", {"uri": INBOX}).result())
        assert uris_read(server) == [INBOX]
    audit = world.audit()
    assert records(audit, "denied", "user", "method", "tool") == [("bob", method, name) for method, _, name in asked]
    assert records(audit, "allowed", "user", "method", "tool") == [("alice", "resources/read", INBOX)]


def test_doctor_names_a_server_whose_prompts_no_policy_permits(world):
    world.accepted(prompts=[{"name": "triage"}])
    write_policy(world, "permit (principal is Tool, action, resource);")
    found = world.etdi("doctor", status=1, env={"HOME": str(world.folder)}).stdout
    assert "denies prompts or resources of demo" in found
