"""Path and address arguments that no pointer covers."""

import json

import pytest

from etdi.core.config import parse
from etdi.features.policy import engines, lint, places
from support import needs
from support.world import tool

TEXT = {"type": "string"}
ALL = "permit(principal, action, resource);"
FORBID = 'forbid(principal in Server::"%s", action, resource in Path::"/secret");'


def taking(description="Does a thing.", **properties):
    return tool("act", description, inputSchema={"type": "object", "properties": properties})


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (taking(outputPath=TEXT, imageURLs={"type": "array"}, work_dir={}), {"/outputPath", "/imageURLs", "/work_dir"}),
        (taking(a={**TEXT, "format": "uri"}, b={**TEXT, "description": "Absolute path to it"}), {"/a", "/b"}),
        (taking(url={"anyOf": [TEXT, {"type": "null"}]}, more={"$ref": "#"}), {"/url", "/more/url"}),
        (taking("Moves a file.", source=TEXT, to=TEXT), {"/source", "/to"}),
        (taking("Translates text.", source=TEXT, to=TEXT, profile=TEXT, name=TEXT, file_type=TEXT), set()),
        (taking(path={"type": "boolean"}, host={"enum": ["a"]}, excludePaths=TEXT), set()),
        (taking(folder={**TEXT, "description": "The folder's ID."}), set()),
    ],
)
def test_which_arguments_are_places(definition, expected):
    assert set(places.uncovered(definition, [])) == expected


@pytest.mark.parametrize(
    ("pointer", "covers"),
    [("/edits/file", True), ("/edits/*/file", True), ("/edits/0/file", False), ("/*/file", False), ("/file", False)],
)
def test_a_pointer_must_cover_every_element(pointer, covers):
    definition = taking(edits={"type": "array", "items": {"properties": {"file": TEXT}}})
    assert places.uncovered(definition, [pointer]) == ([] if covers else ["/edits/file"])


@pytest.mark.parametrize(
    ("policy", "settings", "errors"),
    [
        ("", "", 0),
        (FORBID % "other", "", 0),
        (FORBID % "demo", "", 1),
        ("", '[tools."demo/*"]\nresources = ["/path"]', 1),
        ("", '[servers.demo]\npermissions = ["fs:read:/data"]', 1),
        ("", '[policy.classifications]\n"/data" = "secret"', 1),
        (FORBID % "demo", '[tools."demo/*"]\nresources = ["/path", "/url"]', 0),
        (FORBID % "demo", '[tools."demo/*"]\nresources = ["/path"]\nunchecked = ["/url"]', 0),
    ],
)
def test_it_is_an_error_only_where_places_matter(policy, settings, errors):
    config, (rules, _) = parse(settings.encode(), "etdi.toml"), engines.parse({"a.cedar": ALL + policy})
    found = lint.findings(rules, [lint.AcceptedTool.of("demo", taking(path=TEXT, url=TEXT), config)], config)
    assert ["`/url`" in finding.message for finding in found if finding.level == "error"] == [True] * errors


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("modelcontextprotocol__server-filesystem@2026.8.31", {"/path", "/paths", "/source", "/destination"}),
        ("modelcontextprotocol__server-memory@2026.8.31", set()),
        ("mcp-server-git@2026.10.19", {"/repo_path", "/files"}),
        ("mcp-server-time@2026.10.19", set()),
        ("mcp-server-fetch@2026.10.24", {"/url"}),
        ("notionhq__notion-mcp-server@2.5.2", {"/cover/external/url"}),
    ],
)
def test_the_places_of_real_servers(server, expected):
    tools = json.loads(needs.shared(f"real-servers/{server}.json").read_text())["tools"]
    assert {pointer for each in tools for pointer in places.uncovered(each, [])} == expected


def test_doctor_reports_a_policy_that_an_editor_renamed(world, desk):
    desk.write(ALL)
    desk.write("", "deny.CEDAR.txt")
    assert "deny.CEDAR.txt is not read" in world.etdi("doctor", status=1).stdout
