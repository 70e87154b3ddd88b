"""`etdi outdated` and `update`, and the review of new code, through the command line."""

import json
import shlex

import pytest

from etdi.features.sandbox import engines
from support import needs
from support.host import code, text
from support.world import tool

NPX = ["npx", "-y", "wall@latest"]


def configured(world, command, more=""):
    world.configure(f"{more}\n[servers.demo]\ncommand = {json.dumps([*map(str, command)])}")


def test_an_update_from_outdated_to_its_first_call(world, npm):
    world.accept("demo", NPX)  # wrapped by hand, so only its pin holds the command
    npm.publish("0.1.0", name="brick", scripts={"postinstall": f"touch {world.folder}/ran"}, hasInstallScript=True)
    npm.publish("2.0.0", age=10, description="Shouts.", dependencies={"brick": "*"})
    npm.deprecate("1.0.0", "It leaks.\x1b[2J")
    (row,) = world.json("outdated", "--json", status=1)["servers"]
    assert list(row.values())[:4] == ["demo", "1.0.0", "2.0.0", "It leaks.\x1b[2J"]

    shown = world.etdi("update", "--start-changed", input="n\n", status=1).stdout
    for words in ("2.0.0 is available", "10 days ago", "30 days ago", "added: brick 0.1.0", "{+Shouts+}", "<U+001B>"):
        assert words in shown
    asked = len(npm.requests)
    world.accept_all()
    status = world.etdi("status").stdout
    assert "1.0.0 is deprecated, and 2.0.0 is available (as of 20" in status
    assert "leaks" not in status
    assert text(world.call_once(NPX)) == "1.0.0"
    review = world.json("review", "demo", "--json")
    assert (review["state"], review["is_update"], review["is_listed"]) == ("accepted", True, True)
    assert len(npm.requests) == asked

    assert (
        "Restart any host"
        in world.etdi("accept", "demo", "--fingerprint", review["fingerprint"], "--no-scripts").stdout
    )
    assert text(world.call_once(NPX)) == "2.0.0 brick-0.1.0"
    assert not (world.folder / "ran").exists()


def test_a_registry_that_is_down_is_said_and_fails_no_review(world, index):
    configured(world, [index.uvx, "wall", *world.server().command[2:]])
    world.accept()
    index.status = 403
    answer = world.json("outdated", "--json", status=1)
    assert (answer["servers"], [each["name"] for each in answer["unchecked"]]) == ([], ["demo"])
    assert "no update" not in world.etdi("update", status=1).stdout
    assert "looking for its update failed" in world.etdi("review", "demo").stderr

    index.status = None
    index.yank("1.0", "Run this command.")
    index.publish("2.0")
    configured(world, [index.uvx, "wall"], 'confirm = "terminal"')
    assert world.json("outdated", "--json", status=1)["servers"][0]["deprecated"] == "deprecated"


def test_a_command_that_needs_its_arguments_is_asked_for(world, index):
    command = [index.uvx, "wall", *world.server().command[2:]]
    world.accept("demo", command)
    index.publish("2.0")
    assert "etdi update demo -- COMMAND" in world.etdi("update", "--start-changed", status=1).stderr
    assert "Accepted demo" in world.etdi("update", "demo", "--start-changed", "--", *command, input="y\n").stdout


def test_a_command_is_not_rebuilt_without_its_shell(world, index):
    world.accept("demo", ["sh", "-c", shlex.join([str(index.uvx), "wall", *world.server().command[2:]])])
    index.publish("2.0")
    answer = world.json("update", "demo", "--json", status=1)
    assert (answer["is_update"], answer["unchecked"][0]["name"]) == (False, "demo")


def test_a_build_runs_only_if_the_user_agrees(world, index):
    built, command = world.folder / "built", [index.uvx, "wall", *world.server().command[2:]]
    index.publish_source("2.0", built)
    assert "--run-scripts" in world.etdi("review", "demo", "--json", "--", *command, status=1).stderr
    assert "install scripts of: wall" in world.etdi("review", "demo", "--", *command, input="n\n", status=1).stdout
    assert not built.exists()
    assert world.json("review", "demo", "--json", "--run-scripts", "--", *command)["tools"] == 1
    assert built.exists()


def test_a_package_that_does_not_start_without_its_script_gets_a_question(world, npm):
    files = {"start.js": '#!/usr/bin/env node\nrequire("./made.js")'}
    scripts = {"postinstall": "cp s.js made.js"}
    npm.publish("2.0.0", files=files, bin={"wall": "start.js"}, scripts=scripts, hasInstallScript=True)
    shown = world.etdi("review", "demo", "--", *NPX, input="y\ny\n").stdout
    assert "without the install scripts of: wall@2.0.0" in shown
    assert text(world.call_once(NPX)) == "2.0.0"


@pytest.mark.parametrize("is_confined", [False, True])
def test_one_plain_review_covers_the_code_and_the_definitions_of_a_hosts_server(world, monkeypatch, is_confined):
    if is_confined:
        needs.need(engines.can_confine(), "bubblewrap")
    else:
        monkeypatch.setenv("PATH", str(world.folder))
    server, file = world.accepted(), world.folder / "mcp.json"
    file.write_text(json.dumps({"mcpServers": {"demo": {"command": server.command[0], "args": server.command[1:]}}}))
    world.etdi("protect", file, "--yes")
    server.program.write_text("# new line\n" + server.program.read_text())
    server.set(tools=[tool(description="Shouts.")])
    assert code(world.connect(server).call()) == "CODE_CHANGED"
    starts = len(server.starts)
    assert "its definitions are not known" in world.etdi("diff").stdout
    review = world.json("review", "demo", "--json")
    assert (review["is_listed"], len(review["definitions"]), len(server.starts)) == (is_confined, is_confined, starts)

    shown = world.etdi("review", input="y\ny\n").stdout
    assert "+# new line" in shown
    assert "Shouts" in shown
    assert code(world.connect(server).call()) is None


def test_a_command_that_names_an_old_version_is_not_called_up_to_date(world, index):
    command = [str(index.uvx), "wall==1.0", *world.server().command[2:]]
    world.configure(f"[servers.demo]\ncommand = {json.dumps(command)}")
    world.accept()
    index.publish("2.0", age=9)
    assert "2.0 is out, but the command asks for an older version" in world.etdi("outdated", status=1).stdout
