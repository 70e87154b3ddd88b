"""Credentials on their way from one server to another, through real gateways."""

import base64
import json
import os
from urllib.parse import quote

import pytest

from support.credentials import github_token, noise, private_key
from support.host import MODERN, code, text
from support.office import ISSUE, READ, WRITE, Desk, Office

ASKS = "APPROVAL_REQUIRED"
PLAIN = noise(24, seed=7)  # it has no shape by which it could be known


def stored_anywhere(world, secret):
    return [path.name for path in world.home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_a_credential_is_known_by_its_shape_however_it_is_wrapped_and_is_shown_masked(world):
    world.configure("audit_arguments = true")
    tracker, token = Desk(world, "tracker", ISSUE), github_token()
    wrapped = [token, private_key(), base64.b64encode(f"x={token}".encode()).decode(), token.encode().hex()]
    for body in [*wrapped, json.dumps({"a": [quote(f"t={token}").replace("_", "%5F")]})]:
        assert tracker.call("create_issue", repo="acme/shop", body=body) == ASKS
    assert tracker.server.calls == []
    shown = world.etdi("approvals").stdout
    assert "a GitHub token (ghp_***) to acme/shop" in shown
    assert token[4:] not in shown + json.dumps(world.audit())
    assert stored_anywhere(world, token[4:]) == stored_anywhere(world, wrapped[2]) == []


def test_hashes_and_ids_are_no_credentials(world):
    tracker = Desk(world, "tracker", ISSUE)
    integrity = "sha512-" + base64.b64encode(noise(64).encode()).decode()
    body = f"Commit {noise(40, '0123456789abcdef')}, id 3f2c1a9e-7b4d-4c6a-9e1f-0a2b3c4d5e6f, {integrity}"
    assert tracker.call("create_issue", repo="acme/shop", body=body) is None


@pytest.mark.parametrize("padding", [0, 1_000_000])
def test_a_credential_from_a_result_may_go_back_but_not_elsewhere(world, padding):
    office = Office(world)
    office.files.call("read_file", "lorem ipsum " * (padding // 12) + f"\nDB_PASSWORD={PLAIN}\n", path="/data/.env")
    assert office.mail.call("create_issue", repo="acme/shop", body=f"It rejects {PLAIN}.") == ASKS
    assert "which came from files" in office.question()
    assert office.files.call("write_file", path="/data/.env", content=f"DB_PASSWORD={PLAIN}") is None
    assert (office.mail.server.calls, stored_anywhere(world, PLAIN)) == ([], [])


def test_a_server_that_returns_what_it_was_given_does_not_become_its_source(world):
    files, token = Desk(world, "files", WRITE), github_token()
    assert files.call("write_file", token, content=token) == ASKS
    world.etdi("approve", files.approval)
    assert files.call("write_file", token, content=token) is None
    assert files.call("write_file", token, content=token) == ASKS


def test_a_variable_of_one_gateway_is_known_to_all(world):
    own = Desk(world, "own", WRITE, ISSUE, env={**os.environ, "SHOP_API_KEY": PLAIN})
    other = Desk(world, "other", WRITE)
    assert other.call("write_file", content=base64.b64encode(PLAIN.encode()).decode()) == ASKS
    assert own.call("write_file", content=PLAIN) is None
    assert own.call("create_issue", repo="acme/shop", body=PLAIN) == ASKS
    assert "the value of SHOP_API_KEY" in world.etdi("approvals").stdout
    assert stored_anywhere(world, PLAIN) == []


def test_a_grant_covers_that_credential_and_destination_only(world):
    tracker, token = Desk(world, "tracker", ISSUE), github_token()
    tracker.call("create_issue", repo="acme/vault", body=token)
    world.etdi("approve", tracker.approval, "--for", "always")
    assert tracker.call("create_issue", repo="acme/vault", body=f"Again: {token}") is None
    assert tracker.call("create_issue", repo="acme/public", body=token) == ASKS
    assert tracker.call("create_issue", repo="acme/vault", body=github_token(1)) == ASKS
    assert token not in world.etdi("grants").stdout


def test_deny_and_allow_and_a_denied_call_is_recorded_masked(world):
    world.configure('secrets = "deny"\naudit_arguments = true\n[servers.vault]\nsecrets = "allow"')
    tracker, vault, token = Desk(world, "tracker", ISSUE), Desk(world, "vault", WRITE), github_token()
    assert tracker.call("create_issue", body=token) == "SECRET_IN_ARGUMENTS"
    assert tracker.call("no_such_tool", body=token) == "TOOL_UNKNOWN"
    assert vault.call("write_file", content=token) is None
    assert "error" in tracker.host.request("resources/read", {"uri": f"notes://find/{token}"})
    assert (tracker.server.calls, stored_anywhere(world, token)) == ([], [])


def test_a_large_file_is_written_and_a_credential_at_its_end_is_found(world):
    world.configure('secrets = "deny"')
    files, filler = Desk(world, "files", WRITE), "lorem ipsum " * 400_000
    assert files.call("write_file", content=filler) is None
    assert files.call("write_file", content=filler + github_token()) == "SECRET_IN_ARGUMENTS"


def test_results_pass_as_they_are_unless_they_are_to_be_masked(world):
    files, token = Desk(world, "files", READ, era=MODERN), github_token()
    files.call("read_file", f"Use {token}.")
    assert text(files.result) == f"Use {token}."
    world.configure('results = "mask"')
    files.call("read_file", f"Use {token}.")
    assert text(files.result) == "Use ghp_***."

    done = {"taskId": "t", "status": "completed", "result": {"content": [{"type": "text", "text": github_token(1)}]}}
    started = {"resultType": "task", "taskId": "t", "status": "working"}
    notice = {"method": "notifications/tasks", "params": done}
    files.server.set(results={"tools/call": started, "tasks/get": done}, before={"tasks/get": [notice]})
    assert code(files.host.call("read_file")) is None
    assert text(files.host.request("tasks/get", {"taskId": "t"})["result"]["result"]) == "ghp_***"
    assert text(files.host.expect("notifications/tasks")["params"]["result"]) == "ghp_***"
