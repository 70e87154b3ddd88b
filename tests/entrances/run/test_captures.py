"""Definitions captured from real servers, served by the scripted one."""

import json

import pytest

from support import needs
from support.host import LEGACY, MODERN, code

FOLDER = needs.SHARED / "real-servers"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json")) or ["none"]
GIT, FILES, DOCS = "mcp-server-git@", "modelcontextprotocol__server-filesystem@", "upstash__context7-mcp@"


def script(name):
    capture = json.loads((needs.shared("real-servers") / f"{name}.json").read_bytes())
    hello = capture.get("initialize") or capture["discover"]
    tools = capture.get("toolsListResult", capture)["tools"]
    results = {"initialize": hello} if "initialize" in capture else {}
    kept = {key: hello[key] for key in ("instructions", "capabilities") if key in hello}
    return {"tools": tools, "prompts": capture.get("prompts") or [], "results": results, **kept}


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_passes_unchanged(world, name):
    server = world.accepted(**script(name))
    era = MODERN if name.endswith(MODERN) else LEGACY
    direct, guarded = world.host(server.command, era).greet(), world.connect(server, era)
    for host in (direct, guarded):
        assert code(host.call(host.tools()[-1]["name"])) is None
        if "prompts" in server.script["capabilities"]:
            host.request("prompts/list")
    assert guarded.lines == direct.lines


def upgrade(world, old, new):
    server = world.accepted(**script(old))
    server.script = {}
    server.set(**script(new))
    world.connect(server)
    changes = world.changes()
    return changes, {change["name"] for change in changes if change["kind"] == "tool"}


@pytest.mark.parametrize(
    ("package", "old", "new"),
    [
        (DOCS, "4.1.0", "4.1.1"),
        (FILES, "2026.7.10", "2026.8.31"),
        ("modelcontextprotocol__server-everything@", "2026.8.18", "2026.8.31"),
        ("modelcontextprotocol__server-memory@", "2026.7.4", "2026.8.31"),
        (GIT, "2026.10.19", "2026.10.19.protocol-2026-07-28"),
    ],
)
def test_no_alarm(world, package, old, new):
    assert upgrade(world, package + old, package + new) == ([], set())


def test_git_changes_a_description_and_a_bound(world):
    changes, tools = upgrade(world, GIT + "2026.8.18", GIT + "2026.10.10")
    assert (len(tools), {change["path"].rpartition("/")[2] for change in changes}) == (2, {"description", "minItems"})


def test_git_removes_forty_titles_which_is_shown_once(world):
    changes, tools = upgrade(world, GIT + "2026.10.10", GIT + "2026.10.19")
    assert (len(tools), len(changes)) == (12, 40)
    assert {(change["path"].rpartition("/")[2], change["new"]) for change in changes} == {("title", None)}
    shown = world.etdi("diff").stdout
    assert ("12 tools (40 places) /…/title removed" in shown, len(shown.splitlines()) < 12) == (True, True)


def test_filesystem_changes_every_tool_mostly_by_one_hint(world):
    _, tools = upgrade(world, FILES + "2026.1.14", FILES + "2026.7.10")
    assert (len(tools), world.etdi("diff").stdout.count("openWorldHint")) == (14, 1)


def test_context7_changes_a_tool_and_its_instructions(world):
    changes, tools = upgrade(world, DOCS + "4.1.1", DOCS + "4.7.1")
    assert (len(tools), {change["kind"] for change in changes}) == (1, {"tool", "instructions", "info"})
