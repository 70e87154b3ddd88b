"""The Bundle in the real DSH. Run by `tests/features/hosts/real.py`, not with the other tests."""

import os
import re
import shutil
import socket
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urljoin

import httpx2
import pytest
from playwright.sync_api import expect

from features.hosts.drivers import Dsh, OldDsh
from features.hosts.machine import dsh_row
from features.hosts.model import Model
from support.browser import chromium, tab
from support.world import eventually, tool

pytestmark = pytest.mark.timeout(600)
ACCEPT = "接受当前完整基线"


@pytest.fixture
def model():
    with closing(Model()) as model:
        yield model


@pytest.fixture
def server(world):
    return world.server(capabilities={"tools": {"listChanged": True}}, tools=[tool(), tool("a.b/c"), tool("hi😀")])


@pytest.fixture(params=[Dsh, OldDsh])
def driver(request):
    return request.param


@pytest.fixture
def dsh(machine, model, server, driver):
    """With its one server wrapped and accepted."""
    dsh = driver(machine, model, server)
    machine.person("protect", typed="y\ny\ny\n")
    return dsh


def events(world):
    return [(record["event"], record["code"]) for record in world.audit() if record["tool"]]


def test_only_dsh_asks_and_the_gateway_spends_its_answer(dsh, server, world):
    dsh.run()
    assert dsh.log.read_text().count('ASKED mcp__demo__echo {"word": "hello"}') == 1
    assert len(server.calls) == 1
    assert [event for event, _ in events(world)] == ["approval-required", "approved", "allowed", "executed"]


def test_a_rejected_call_is_recorded_and_never_sent(dsh, server, world):
    dsh.answer("return 'rejected'")
    dsh.run()
    assert server.calls == []
    assert events(world)[-1] == ("denied", "APPROVAL_REJECTED")


def test_a_change_of_the_registry_during_the_prompt_denies(dsh, server, world):
    dsh.answer("ctx.tools.register({...ctx.tools.get(request.toolName), name: 'mcp__demo__x'}); return 'allowed-once'")
    assert "BASELINE_DRIFT" in dsh.run()
    assert server.calls == []
    assert events(world)[-1] == ("denied", "BASELINE_DRIFT")


def test_without_python_even_an_unwrapped_server_is_denied(machine, model, server, driver):
    dsh = driver(machine, model)
    machine.etdi("protect", "--yes")
    dsh.patch.write_text(dsh.patch.read_text().replace(machine.world.command[0], str(machine.user / "gone")))
    dsh.extra.write_text(dsh_row(server))
    assert "GATEWAY_ERROR" in dsh.run()
    assert server.calls == []


def test_dsh_does_not_run_without_the_bundle(dsh, machine, server):
    shutil.rmtree(machine.user / ".dsh/profiles/node_modules/etdi-mcp-security")
    assert dsh.run() == ""
    machine.person("unprotect", "--yes")
    dsh.run()
    assert len(server.calls) == 1


def test_an_unwrapped_server_is_pinned_on_the_registry(machine, model, server, driver, world):
    dsh = driver(machine, model)
    machine.etdi("protect", "--yes")
    dsh.extra.write_text(dsh_row(server))
    assert "BASELINE_MISSING" in dsh.run()
    assert {change["name"] for change in world.changes()} == {"echo", "a.b/c", "hi😀"}
    machine.accept_all()
    dsh.run()
    assert [event for event, _ in events(world)][-2:] == ["allowed", "executed"]
    server.set(tools=[tool(), tool("a.b/c", "Changed."), tool("hi😀")])
    assert "BASELINE_DRIFT" in dsh.run()
    assert len(server.calls) == 1
    assert world.states() == {"demo@dsh-registry": "drifted"}


@contextmanager
def web(dsh):
    """Yields the link that DSH prints."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--profile", "web", "--patch", dsh.offline, "--no-open", "--host", "127.0.0.1", "--port", str(port)]
    with dsh.started(*dsh.launcher(), *options):
        yield eventually(lambda: re.search(rf"http://127.0.0.1:{port}\S*", dsh.log.read_text()))[0]


def test_newer_builds_serve_the_page_only_after_the_login(machine, model, server, world):
    dsh = Dsh(machine, model, server)
    machine.etdi("protect", "--yes")
    with web(dsh) as link, httpx2.Client(base_url=urljoin(link, "/"), trust_env=False, timeout=60) as client:
        eventually(lambda: world.changes())
        assert client.post("/api/etdi", json={}).status_code == 401
        client.get(link)
        page = client.post("/api/etdi", json={}).json()
        assert "mcp__demo__echo" in page["html"]
        client.post("/api/etdi", json={"accept": page["fingerprint"]})
        assert world.states() == {"demo": "accepted"}


def test_the_settings_page_accepts_what_was_read(machine, model, server, world):
    dsh = OldDsh(machine, model, server)
    machine.etdi("protect", "--yes")
    with web(dsh) as link, chromium() as browser, tab(browser) as page:
        page.goto(link)
        page.get_by_role("button", name="Continue").click()
        page.get_by_role("button", name="Settings").click()
        page.get_by_text("MCP 安全").click()
        sheet, accept = page.frame_locator("iframe[title='MCP 安全']"), page.get_by_role("button", name=ACCEPT)
        expect(sheet.locator("body")).to_contain_text("mcp__demo__a_b_c_8e166cef4143")
        expect(accept).to_be_enabled()
        shoot(page, "unreviewed")

        first = server.script["tools"]
        server.set(tools=[tool(description="<b>Changed</b> under the reviewer.")])
        machine.person("review", "demo", "--json")
        expect(page.get_by_role("alert")).to_contain_text("changed while you were reading")
        expect(accept).to_be_disabled()
        expect(sheet.locator("body")).to_contain_text("<b>Changed</b> under the reviewer.")
        shoot(page, "changed")
        server.set(tools=first)  # changing back does not switch the button on again
        machine.person("review", "demo", "--json")
        expect(sheet.locator("body")).not_to_contain_text("under the reviewer")
        expect(accept).to_be_disabled()
        page.get_by_role("button", name="Review the new definitions").click()
        accept.click()
        eventually(lambda: world.states() == {"demo": "accepted"})
        page.get_by_role("button", name="中文").click()
        expect(sheet.locator("body")).to_contain_text("已接受")
        shoot(page, "accepted")
        assert page.problems == []


def shoot(page, name):
    if folder := os.environ.get("ETDI_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"dsh-{name}.png"))
