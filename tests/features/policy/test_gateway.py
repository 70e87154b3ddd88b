"""Policy as a host meets it. A denial is proven by the server's own log."""

import os

import pytest

from support.host import code, text

ALL = "permit(principal, action, resource);\n"
LIMIT = ALL + '@id("limit") forbid(principal, action, resource) when { context.args.amount > %d };'


def test_an_edit_applies_to_the_next_call_and_a_broken_one_denies(world, desk, era):
    server = world.accepted()
    host = world.connect(server, era)
    assert code(host.call("echo", {"amount": 1000})) is None
    desk.write(LIMIT % 100)
    denied = host.call("echo", {"amount": 101})
    assert (code(denied), denied["_meta"]["etdi/decision"]["policies"]) == ("POLICY_DENIED", ["limit"])
    assert "limit" in text(denied)
    desk.write(LIMIT % 200)
    assert code(host.call("echo", {"amount": 102, "ratio": 0.5, "none": None})) is None
    desk.write("forbid(", "new.cedar")
    broken = host.call("echo", {"amount": 103})
    assert (code(broken), "new.cedar:1" in text(broken)) == ("POLICY_ERROR", True)
    assert "new.cedar:1" in world.etdi("status", status=1).stdout
    (desk.folder / "new.cedar").unlink()
    assert code(host.call("echo", {"amount": 104})) is None
    assert [call["arguments"]["amount"] for call in server.calls] == [1000, 102, 104]


def test_the_gateway_outlives_bad_input(world, desk):
    server = world.accepted()
    host, many = world.connect(server), 100_000
    for condition in [
        "(" * many + "true" + ")" * many,
        ")" * many + "[" * many,
        "if true then " * many + "true" + " else true" * many,
        "true && " * many + "true",
        "context" + ".a" * many,
        "context" + '["a"]' * many,
        "true } when { " * many + "true",
        ";" * many,
        "!" * many + "true",
        "1 < " * many + "1",
        "A::" * many + '"a"',
        '"' + '\\"' * many,
    ]:
        desk.write(f"permit(principal, action, resource) when {{ {condition} }};")
        assert code(host.call()) == "POLICY_ERROR", condition[:20]
    desk.forbid('context.args.look && context.args.body like "*secret*"')
    assert code(host.call("echo", {"look": True, "body": "x" * 10**7})) == "POLICY_ERROR"
    assert server.calls == []
    assert code(host.call("echo", {"look": False, "body": "x" * 10**7, "size": 1})) is None


def test_a_dry_run_records_and_lets_through(world, desk):
    server = world.accepted()
    world.configure("[policy]\ndry_run = true")
    desk.write(LIMIT % 100)
    assert code(world.connect(server).call("echo", {"amount": 101})) is None
    (record,) = world.audit("--event", "allowed")
    assert record["policy"].items() >= {"dry_run": True, "code": "POLICY_DENIED", "policies": ["limit"]}.items()
    assert "DRY RUN" in world.etdi("status").stdout
    assert "in a dry run" in world.etdi("policy", "explain").stdout


def test_status_tells_where_a_dry_run_applies(world, desk):
    world.configure('profile = "strict"\n[policy]\ndry_run = true')
    assert "needs a policy" in world.etdi("status").stdout
    desk.write(ALL)
    said = world.etdi("status").stdout
    assert ("DRY RUN" in said, "in force" in said, "no effect" in said) == (False, True, True)
    world.configure('[servers.demo]\nprofile = "strict"\n[policy]\ndry_run = true')
    said = world.etdi("status").stdout
    assert ("DRY RUN" in said, "no effect" in said) == (True, True)


def test_the_session_reaches_policy_across_gateways(world, desk):
    world.configure('[tools."web/*"]\nlabels = ["untrusted"]')
    web, mail = world.accepted("web"), world.accepted("mail")
    desk.forbid('context.session.labels.contains("untrusted") && context.session.requestCount == 3')
    sender = world.connect(mail)
    assert [code(host.call()) for host in (sender, world.connect(web), sender)] == [None, None, "POLICY_DENIED"]
    assert len(mail.calls) == 1


@pytest.mark.parametrize("has_policy", [False, True])
def test_cedar_is_imported_only_for_a_policy_file(world, desk, tmp_path, has_policy):
    server = world.accepted()
    desk.write(ALL, "main.cedar" if has_policy else "notes.txt")
    with (tmp_path / "imports").open("w") as imports:
        host = world.connect(server, stderr=imports, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
        assert code(host.call()) is None
        host.close()
    assert ("cedarpy" in (tmp_path / "imports").read_text()) == has_policy
