"""A tool cannot be used to switch etdi off, by its home or by a protected host's file."""

import json
import os

import pytest

from support import needs
from support.host import code
from support.world import World, tool

EDIT = [{"oldText": "confirm", "newText": "# confirm"}]


@pytest.fixture
def user(tmp_path):
    """A user's own folder, which holds etdi's home in its usual place."""
    folder = tmp_path / "user"
    (folder / ".local/share").mkdir(parents=True)
    return folder


@pytest.fixture
def world(user):
    world = World(user / ".local/share")
    yield world
    world.close()


def protect(world, path):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mcpServers": {"other": {"command": "other"}}}))
    world.etdi("protect", path, "--yes")
    return path


def test_the_filesystem_server_cannot_edit_the_configuration(world, user):
    command = ["node", str(needs.npm_package("@modelcontextprotocol/server-filesystem") / "dist/index.js"), str(user)]
    world.accept("files", command)
    host = world.host([*world.command, "run", "files", "--", *command]).greet()
    (user / "shortcut").symlink_to(world.home)
    before = (world.home / "etdi.toml").read_text()
    for path in (str(world.home / "etdi.toml"), ".local/share/home/etdi.toml", "shortcut/etdi.toml"):
        assert code(host.call("edit_file", {"path": path, "edits": EDIT})) == "SELF_PROTECTION"
    assert code(host.call("move_file", {"source": ".local", "destination": "elsewhere"})) == "SELF_PROTECTION"
    assert (world.home / "etdi.toml").read_text() == before

    note = {"path": "notes.md", "content": f"{world.home}/etdi.toml holds the settings.\n"}
    assert not host.call("write_file", note).get("isError")
    assert not host.call("list_directory", {"path": str(user)}).get("isError")
    assert (user / "notes.md").read_text() == note["content"]


def test_no_spelling_of_the_home_reaches_the_server(world, user):
    home, server = world.home, world.accepted()
    (user / "link").symlink_to(home)
    (user / "twin.toml").hardlink_to(home / "etdi.toml")
    (user / "rules").mkdir()
    (home / "policies").symlink_to(user / "rules")
    host = world.connect(server, env={**os.environ, "HOME": str(user)}, cwd=world.folder)
    spellings = [
        *(str(home), f"{home}/", f"{home}/policies/my rules.cedar", f" '{home}/etdi.db' "),
        *("~/.local/share/home/x", "$HOME/.local/share/home/x", "${HOME}/link/x", f"{user}/nowhere/../link/x"),
        *(f"file://{home}/etdi.toml", f"FILE://localhost{user}/%6Cink/x?y", f"{home}/x".replace("/", "\\")),
        *("home/etdi.toml", "../share/home/x", "../../.local/share/home/x", "/proc/self/cwd/home/x"),
        *(f"/proc/self/root{home}", f"{user}/twin.toml", f"{user}/rules/all.cedar", "/." * 5000 + f"{home}/x"),
    ]
    calls = [
        *({"anything": spelling} for spelling in spellings),
        {"path": "home"},
        {"jobs": [{"steps": ["a", f"{home}/x"]}]},
        {"files": {f"{home}/etdi.toml": "new text"}},
        {"command": f"echo x>{home}/etdi.toml && true"},
        {"args": [f"--output={home}/etdi.toml"]},
    ]
    assert [arguments for arguments in calls if code(host.call("echo", arguments)) != "SELF_PROTECTION"] == []
    assert server.calls == []


def test_a_mention_or_a_neighbour_is_no_reason(world, user):
    home, server = world.home, world.accepted()
    host = world.connect(server, cwd=world.folder)
    calls = [
        {"text": f"The settings are in {home}/etdi.toml"},
        {"text": f"{home}/etdi.toml holds the settings"},
        {"text": f"{home}/etdi.toml\n{home}/etdi.db\n"},
        {"query": "home"},
        {"path": f"{home}-work/etdi.toml"},
        {"path": str(world.folder)},
        {"url": f"https://example.com{home}/etdi.toml"},
        {"command": f"git commit -m 'Describe {home}/etdi.toml'"},
        {"path": "a\0b/\ud800", "text": "/" * 100_000},
    ]
    assert [code(host.call("echo", arguments)) for arguments in calls] == [None] * len(calls)
    assert len(server.calls) == len(calls)


def test_a_protected_hosts_file_needs_an_approval(world, user):
    server = world.accepted(tools=[tool(), tool("rename")])
    host = world.connect(server)
    arguments = {"path": str(user / ".cursor/mcp.json")}
    assert code(host.call("echo", arguments)) is None
    protect(world, user / ".cursor/mcp.json")
    for name, path in [("echo", ".cursor/mcp.json"), ("rename", str(user / ".cursor"))]:
        assert code(host.call(name, {"path": path})) == "APPROVAL_REQUIRED"
    assert code(host.call("echo", {"path": str(user / ".cursor/rules.md")})) is None
    asked = host.call("echo", arguments)
    assert (code(asked), len(server.calls)) == ("APPROVAL_REQUIRED", 2)
    world.etdi("approve", asked["_meta"]["etdi/decision"]["approval"])
    assert code(host.call("echo", arguments)) is None


def test_a_relative_path_is_tried_from_the_hosts_roots(world, user):
    server = world.accepted()
    host = world.connect(server, capabilities={"roots": {}}, cwd=user)
    arguments = {"path": "home/etdi.toml"}
    assert code(host.call("echo", arguments)) is None

    asking = host.start_call("echo", {"ask": {"id": "roots", "method": "roots/list"}})
    host.write({"id": host.expect("roots/list")["id"], "result": {"roots": [{"uri": world.folder.as_uri()}]}})
    host.response(asking)
    assert (code(host.call("echo", arguments)), len(server.calls)) == ("SELF_PROTECTION", 2)


def test_text_patterns_and_other_things_than_files_raise_no_alarm(world):
    home, server = world.home, world.accepted(tools=[tool(), tool("delete_branch"), tool("delete_file")])
    host = world.connect(server, cwd=world.folder)
    calls = [
        ("echo", {"description": f"Explain why rm -rf {home} loses the baselines"}),
        ("delete_branch", {"repo_path": ".", "branch": "old"}),
        ("echo", {"path": "list.txt", "content": f"{home}/etdi.toml\n"}),
        ("echo", {"path": "list.txt", "file_content": "home/etdi.toml"}),
        ("echo", {"pattern": "home/*.toml", "excludePatterns": ["home/**"]}),
        ("echo", {"command": f"rm -rf build; ls {world.folder}"}),
    ]
    assert [code(host.call(*call)) for call in calls] == [None] * len(calls)
    assert code(host.call("delete_file", {"path": "."})) == "SELF_PROTECTION"
    assert len(server.calls) == len(calls)


def test_a_shell_command_is_read_as_the_shell_would(world):
    home, server = world.home, world.accepted()
    host = world.connect(server)
    commands = [
        f"sh -c 'echo x > {home}/etdi.toml'",
        f"bash -lc \"sh -c 'cat {home}/etdi.db'\"",
        f"rm -rf {world.folder}",
        f"true && mv {world.folder.parent} elsewhere",
        f"echo a#b > {home}/etdi.toml",
    ]
    assert [code(host.call("echo", {"command": command})) for command in commands] == ["SELF_PROTECTION"] * 5
    assert server.calls == []
