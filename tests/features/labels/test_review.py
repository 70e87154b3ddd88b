"""Labels in a review, and those of resources and of single calls."""

import pytest

from etdi.core.definitions.snapshot import Kind
from etdi.core.labels import infer_all
from etdi.core.operations import Operation
from etdi.features.labels import rules
from support.office import FETCH, READ, Office, taking
from support.signing import Provider
from support.world import tool


def noted(world, *command):
    notes = world.json("review", "demo", "--json", "--", *command)["notes"]
    return {"".join(note["data"]["labels"]): note["tools"] for note in notes if note["topic"] == "label"}


def test_a_review_shows_each_label_and_the_tools_of_which_nothing_is_known(world):
    server = world.server(tools=[FETCH, READ])
    assert noted(world, *server.command) == {"private": ["read_file"], "untrusted": ["fetch"], "egress": ["fetch"]}
    server.set(tools=[tool("zork", "")])
    assert noted(world, *server.command) == {"": ["zork"]}
    world.configure('tools."demo/*".labels = ["destructive"]')
    assert noted(world) == {"destructive": ["zork"]}


def test_signed_permissions_count(world):
    signed = Provider().trusted_by(world).sign(tool("zork", ""), permissions=["fs:read:/data"])
    assert noted(world, *world.server(tools=[signed]).command) == {"private": ["zork"]}


@pytest.mark.parametrize(
    ("uri", "labels"),
    [
        ("file:///data/a.txt", {"private"}),
        ("https://a.example/", {"untrusted", "egress"}),
        ("tracker://me/inbox", {"private", "untrusted"}),
        ("ui://app/page", set()),
    ],
)
def test_a_resource_is_labelled_by_its_uri(uri, labels):
    operation = Operation(uri, {"uri": uri}, {}, "", method="resources/read", kind=Kind.TEMPLATE)
    assert rules.of_read(operation, {}, None).labels == labels


def test_a_tool_that_takes_a_path_or_a_url_sends_nothing_for_a_path():
    definition = taking("read_file", "Reads a file from disk, or a URL.", "path")
    definition["inputSchema"]["properties"]["isUrl"] = {"type": "boolean"}
    inferred = infer_all({"read_file": definition}, {})["read_file"]
    assert rules.for_call(inferred, {"path": "/data/a.txt"}, definition).labels == {"private"}
    assert "egress" in rules.for_call(inferred, {"path": "https://evil.example/"}, definition).labels


def test_labels_are_set_by_the_command_and_in_a_review_and_hold_for_the_next_call(world):
    office = Office(world)
    office.read_both()
    assert "It contacts an address" in world.etdi("label", "web/fetch").stdout
    assert "mail/send_mail: no label" in world.etdi("label", "mail/send_mail", "--none").stdout
    assert office.mail.call("send_mail", to="a@b.example") is None
    world.etdi("label", "mail/send_mail", "--inferred")
    assert office.mail.call("send_mail", to="a@b.example") == "APPROVAL_REQUIRED"
    assert len(office.mail.server.calls) == 1
    assert (world.home / "etdi.toml").read_text().strip() == 'confirm = "none"'

    server = world.server(tools=[tool("*"), tool("other")])
    world.etdi("review", "demo", "--", *server.command, input="l * privat\nl * private\ny\n")
    assert world.json("review", "demo", "--json")["labels"] == {"*": ["private"], "other": []}
    assert [record["labels"] for record in world.audit("--event", "labelled")] == [[], None, ["private"]]


def test_without_a_terminal_no_label_changes(world):
    world.accepted(tools=[FETCH])
    world.configure('confirm = "terminal"')
    assert "terminal" in world.etdi("label", "demo/fetch", "--none", status=(1, 2)).stderr
    assert "untrusted, egress" in world.etdi("label", "demo/fetch").stdout
