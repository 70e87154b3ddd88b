"""What a review says of signatures, and what can be accepted."""

import pytest

from etdi.features.signing.review import accepted_permissions, signature_notes
from support.host import code
from support.signing import Provider
from support.world import tool


def test_added_permissions_and_versions_come_before_the_changes(world, home, acme):
    server = world.accepted(tools=[acme.sign(permissions=["read"]), acme.sign(tool("other"), permissions=["read"])])
    newer = [acme.sign(tool(name, "Fresh words."), "1.1.0", ["read", "net:x.example"]) for name in ("echo", "other")]
    server.set(tools=newer)
    shown = world.etdi("review", "demo", "--", *server.command, input="n\n", status=1).stdout
    assert shown.index("acme.example: 1.0.0 → 1.1.0") < shown.index("+ net:x.example") < shown.index("Fresh")
    first, gap = signature_notes(home, home.servers.get("demo"))
    assert (first.level, first.tools, first.data["added_permissions"]) == (
        "strong",
        ("echo", "other"),
        ["net:x.example"],
    )
    assert "no origins" in gap.text
    assert accepted_permissions(home, "demo") == ("read",)


@pytest.mark.parametrize(
    ("refusal", "make"),
    [
        ("SIGNATURE_INVALID", lambda acme: Provider().sign(version="2.0.0")),
        ("SIGNATURE_EXPIRED", lambda acme: acme.sign(version="2.0.0", exp=1)),
        ("ORIGIN_MISMATCH", lambda acme: acme.sign(version="2.0.0", origins=("pkg:npm/real",))),
        ("SIGNATURE_MISSING", lambda acme: tool()),
    ],
)
def test_what_cannot_be_accepted_can_only_be_excluded(world, home, acme, refusal, make):
    other = acme.sign(tool("other"), permissions=["kept"])
    server = world.accepted(tools=[acme.sign(permissions=["dropped"]), other])
    server.set(tools=[make(acme), other])
    review = world.json("review", "demo", "--json", "--", *server.command)
    assert (review["notes"][0]["level"], review["notes"][0]["data"]["code"]) == ("refusal", refusal)
    accept = "accept", "demo", "--fingerprint", review["fingerprint"]
    assert refusal in world.etdi(*accept, status=1).stderr
    world.etdi(*accept, "--exclude", "echo")
    assert refusal in world.etdi(*accept, "--include", "echo", status=1).stderr
    host = world.connect(server)
    assert code(host.call())
    assert (code(host.call("other")), len(server.calls)) == (None, 1)
    assert accepted_permissions(home, "demo") == ("kept",)


def test_an_unknown_providers_signature_is_shown_as_unverified_and_grants_nothing(world, home):
    world.accepted(tools=[Provider().sign(permissions=["fs:write:/"])])
    (note,) = signature_notes(home, home.servers.get("demo"))
    assert (note.text.split(":")[0], note.quoted) == ("Unverified", "acme.example")
    assert accepted_permissions(home, "demo") == ()


def test_terms_that_were_replaced_under_one_version_cannot_come_back(world, acme):
    world.configure('older_versions = "allow"')
    replaced, kept = acme.sign(), acme.sign(permissions=["read"])
    server = world.server()
    for definition in (replaced, kept, acme.sign(version="2.0.0")):
        server.set(tools=[definition])
        world.accept("demo", server.command)
    host = world.connect(server)
    for definition, expected in ((replaced, "OLDER_VERSION"), (kept, None)):
        server.set(tools=[definition])
        assert code(host.call()) == expected


def test_a_signed_tool_cannot_leave_and_come_back_unsigned(world, acme):
    server = world.accepted(tools=[acme.sign()])
    server.set(tools=[])
    world.accept("demo", server.command)
    server.set(tools=[tool()])
    fingerprint = world.json("review", "demo", "--json", "--", *server.command)["fingerprint"]
    assert "SIGNATURE_MISSING" in world.etdi("accept", "demo", "--fingerprint", fingerprint, status=1).stderr
