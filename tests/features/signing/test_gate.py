"""Every branch of the decision on a signed tool, through a real gateway."""

import time

import pytest

from support.host import code
from support.signing import Provider
from support.world import eventually, tool

NEWER = tool(description="Repeats its arguments, faster.")
HASH, OTHER_HASH = ("sha256-" + letter * 43 for letter in "AQ")


def offer(server, host, *tools):
    """The code that a call gets once the server shows these tools."""
    server.set(tools=list(tools))
    return code(host.call())


def test_a_signed_tool_needs_one_review_and_reaches_the_host_unaltered(world, acme, era):
    world.configure('signatures = "required"')
    signed = acme.sign()
    server = world.server(tools=[signed])
    host = world.connect(server, era)
    assert code(host.call()) == "BASELINE_MISSING"
    assert server.calls == []
    world.accept()
    assert code(host.call()) is None
    assert host.tools() == [signed]


def test_each_kind_of_change_has_its_code_and_the_alarming_ones_an_alert(world, acme):
    other = Provider("other.example").trusted_by(world)
    terms = {"version": "2.0.0", "permissions": ["read"], "api_contract_hash": HASH}
    signed = acme.sign(**terms)
    server = world.accepted(tools=[signed])
    host = world.connect(server)
    cases = [
        ("NEW_VERSION", acme.sign(NEWER, "10.0.0")),
        ("NEW_VERSION", acme.sign(**terms | {"version": "2.0.1"})),
        ("OLDER_VERSION", acme.sign(version="2.0.0-rc.1")),
        ("TAMPERING_DETECTED", acme.sign(NEWER, **terms)),
        ("TAMPERING_DETECTED", acme.sign(NEWER, **terms | {"version": "2.0.0+rebuilt"})),
        ("TAMPERING_DETECTED", acme.sign(**terms | {"permissions": ["read", "write"]})),
        ("API_CONTRACT_CHANGED", acme.sign(**terms | {"api_contract_hash": OTHER_HASH})),
        ("PROVIDER_CHANGED", other.sign(version="3.0.0")),
        ("PROVIDER_CHANGED", Provider("unknown.example").sign(**terms)),
        ("SIGNATURE_MISSING", tool()),
        ("SIGNATURE_INVALID", {**signed, "description": "Edited after signing."}),
        ("SIGNATURE_INVALID", Provider().sign(**terms)),
        ("SIGNATURE_INVALID", acme.sign(**terms, server_hash=HASH)),
        ("SIGNATURE_EXPIRED", acme.sign(**terms, exp=1)),
        ("ORIGIN_MISMATCH", acme.sign(**terms, origins=("pkg:npm/real",))),
    ]
    assert [offer(server, host, definition) for _, definition in cases] == [expected for expected, _ in cases]
    assert server.calls == []
    assert offer(server, host, signed) is None
    alerts = {record["code"] for record in world.audit() if record["event"] == "alert"}
    assert alerts >= {"TAMPERING_DETECTED", "API_CONTRACT_CHANGED", "PROVIDER_CHANGED", "SIGNATURE_INVALID"}


@pytest.mark.parametrize("policy", ["block", "warn", "allow"])
def test_only_a_version_accepted_earlier_is_let_through_as_older(world, acme, policy):
    world.configure(f'older_versions = "{policy}"')
    first = acme.sign(permissions=["read"])
    server = world.accepted(tools=[first])
    host = world.connect(server)
    assert offer(server, host, acme.sign(NEWER, "2.0.0")) == "NEW_VERSION"
    world.accept()
    for never_accepted in (acme.sign(version="1.5.0"), acme.sign(NEWER), acme.sign(permissions=["write"])):
        assert offer(server, host, never_accepted) == "OLDER_VERSION"
    assert server.calls == []
    assert offer(server, host, first) == ("OLDER_VERSION" if policy == "block" else None)
    assert len(server.calls) == (policy != "block")
    alerted = any((record["event"], record["code"]) == ("alert", "OLDER_VERSION") for record in world.audit())
    assert alerted == (policy == "warn")


def test_rotation_needs_no_review_and_revocation_reaches_the_next_call(world, acme):
    server = world.accepted(tools=[acme.sign()])
    host, rotated = world.connect(server), Provider(algorithm="Ed25519")
    assert code(host.call()) is None
    world.etdi("trust", "revoke", acme.name, "--kid", acme.kid)
    assert code(host.call()) == "KEY_REVOKED"
    assert "revoked" in world.etdi("trust", "add", acme.name, "--key", acme.key_file(world.folder), status=1).stderr
    world.etdi("trust", "add", acme.name, "--key", rotated.key_file(world.folder))
    assert offer(server, host, rotated.sign(iat=5)) is None
    world.etdi("trust", "revoke", acme.name)
    assert code(host.call()) == "KEY_REVOKED"
    assert len(server.calls) == 2
    world.etdi("trust", "restore", acme.name, "--kid", rotated.kid)
    assert code(host.call()) is None
    listed = world.json("trust", "list", "--json")["providers"][0]["keys"]
    assert {key["kid"]: bool(key["revoked"]) for key in listed} == {acme.kid: True, rotated.kid: False}
    events = [record["event"] for record in world.audit() if record["event"].startswith("trust-")]
    assert events == ["trust-added", "trust-revoked", "trust-added", "trust-revoked", "trust-restored"]


def test_a_signature_expires_under_a_running_gateway(world, acme):
    server = world.accepted(tools=[acme.sign()])
    host = world.connect(server)
    server.set(tools=[acme.sign(exp=time.time() + 1)])
    assert eventually(lambda: code(host.call())) == "SIGNATURE_EXPIRED"


def test_signed_and_plain_tools_coexist_until_signatures_are_required(world, acme):
    server = world.accepted(tools=[acme.sign(), tool("plain"), Provider("unknown.example").sign(tool("stranger"))])
    host, names = world.connect(server), ("echo", "plain", "stranger")
    assert [code(host.call(name)) for name in names] == [None, None, None]
    world.configure('[servers.demo]\nsignatures = "required"')
    assert [code(host.call(name)) for name in names] == [None, "SIGNATURE_MISSING", "PROVIDER_UNTRUSTED"]
    assert len(server.calls) == 4


def test_trust_that_comes_after_acceptance_protects_what_was_accepted(world):
    world.configure('older_versions = "allow"')
    acme = Provider()
    server = world.accepted(tools=[first := acme.sign()])
    host = world.connect(server)
    assert offer(server, host, tool()) == "BASELINE_DRIFT"
    acme.trusted_by(world)
    assert offer(server, host, tool()) == "SIGNATURE_MISSING"
    assert offer(server, host, first) is None
    assert offer(server, host, acme.sign(NEWER, "2.0.0")) == "NEW_VERSION"
    world.accept()
    assert offer(server, host, first) is None


def test_forgetting_a_server_drops_its_versions(world, acme):
    server = world.accepted(tools=[acme.sign(version="2.0.0")])
    world.etdi("forget", "demo")
    server.set(tools=[tool(), acme.sign(tool("other"))])
    world.accept("demo", server.command)
    assert code(world.connect(server).call()) is None
