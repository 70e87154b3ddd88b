"""What the console admits and refuses, over HTTP."""

import re
import socket
import sys

import psutil
import pytest

from etdi.ui.console.access import SESSIONS_EACH, ConsoleSessions, ConsoleUser, Right
from etdi.ui.console.actions import ACTIONS
from etdi.ui.console.pages import PATHS
from support.signing import Provider
from support.world import eventually, tool


def test_it_prints_its_link_and_listens_on_loopback_only(console):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/signin\?token=[\w-]{43}", console.link)
    listening = [c.laddr.ip for c in psutil.Process(console.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == ["127.0.0.1"]


def test_nothing_is_shown_or_done_without_signing_in(console, show):
    show("demo", tool())
    client = console.client()
    paths = [path.format(name="demo") for path in PATHS.values()]
    for path in [*paths, "/unknown", "/callback", "/signin", "/signin?token=wrong", "/signin?token=é"]:
        answer = client.get(path)
        assert (answer.status_code, "demo" in answer.text, "set-cookie" in answer.headers) == (401, False, False)
    for action in ACTIONS:
        assert client.post(f"/{action}", json={}, headers={"Origin": console.origin}).status_code == 401

    client = console.signed_in()
    assert [client.get(path).status_code for path in paths] == [200] * len(paths)
    assert [client.get(path).status_code for path in ("/unknown", "/servers/unknown")] == [404, 404]
    client.post("/signout")
    assert client.get("/").status_code == 401


def test_only_the_consoles_own_page_can_accept(world, console, show):
    body = {"server": "demo", "fingerprint": show("demo", tool())}
    client, other = console.signed_in(), console.signed_in()
    for header, value in [
        ("Host", "elsewhere.example"),
        ("Origin", "http://elsewhere.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
        ("Origin", None),
        ("X-Etdi-Key", None),
        ("X-Etdi-Key", other.headers["X-Etdi-Key"]),
    ]:
        request = client.build_request("POST", "/accept", json=body, headers={header: value or ""})
        if value is None:
            del request.headers[header]
        assert client.send(request).status_code == 403, header
    for path in ("/", console.link, "/static/console.js"):
        assert client.get(path, headers={"Host": "elsewhere.example"}).status_code == 403
        assert client.get(path, headers={"Origin": "http://elsewhere.example"}).status_code == 403
    assert client.headers["X-Etdi-Key"] not in client.get("/").text
    assert world.states() == {"demo": "unreviewed"}

    assert client.post("/accept", json=body).status_code == 200
    assert world.states() == {"demo": "accepted"}


def test_every_answer_carries_a_strict_policy(console):
    client = console.client()
    answers = [client.get(path) for path in ("/", console.link, "/", "/static/console.js", "/unknown")]
    for answer in answers:
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert "HttpOnly" in answers[1].headers["set-cookie"]


def test_a_bad_or_outdated_request_changes_nothing(world, console, show):
    old = show("demo", tool())
    client = console.signed_in()
    for body in (b"", b"[]", b'{"fingerprint":1}', b'{"fingerprint":"a","fingerprint":"b"}', b"[" * 9999, b"\xff"):
        assert client.post("/accept", content=body).status_code == 400
    assert client.post("/accept", content=b" " * (2**20 + 1)).status_code == 413
    show("demo", tool(description="Something else."))
    refusal = client.post("/accept", json={"server": "demo", "fingerprint": old})
    assert (refusal.status_code, "Review again" in refusal.json()["cause"]) == (409, True)
    assert client.post("/decide", json={"id": "none", "allow": True}).status_code == 409
    assert world.states() == {"demo": "unreviewed"}


def test_lockdown_offers_and_takes_only_the_whole_snapshot(world, console, show):
    world.configure('profile = "lockdown"')
    body = {"server": "demo", "fingerprint": show("demo", tool())}
    client = console.signed_in()
    page = client.get("/").text
    assert (page.count('data-action="accept"'), "checkbox" in page) == (1, False)
    assert client.post("/accept", json=body).status_code == 409


def test_signatures_and_versions_are_shown_and_a_bad_one_is_refused(world, console, show):
    provider, client = Provider().trusted_by(world), console.signed_in()
    for version in ("1.0.0", "1.1.0"):
        show("demo", provider.sign(version=version), accept=True)
    page = client.get("/servers/demo").text
    assert "acme.example" in page and "1.0.0 → 1.1.0" in page

    fingerprint = show("demo", provider.sign(version="1.2.0") | {"description": "Edited after signing."})
    assert "Cannot be accepted" in client.get("/").text
    assert client.post("/accept", json={"fingerprint": fingerprint}).status_code == 409
    assert world.states() == {"demo": "drifted"}


def test_the_removal_of_a_server_is_shown_and_accepted(world, console, show):
    for name in ("stays", "goes"):
        show(name, tool(f"{name}_tool"), accept=True)
    world.configure('scope = "all"')
    world.etdi("forget", "goes")
    client = console.signed_in()
    page = client.get("/").text
    assert "goes_tool" in page and "blocked by goes" in page
    client.post("/accept", json={"fingerprint": re.findall("[0-9a-f]{64}", page)[-1]})
    assert "Everything matches" in client.get("/").text


def test_damage_is_explained_and_the_console_goes_on(world, console, show):
    show("demo", tool(), accept=True)
    client = console.signed_in()
    world.configure("scop = 1")
    broken = client.get("/")
    assert (broken.status_code, "unknown key" in broken.text) == (503, True)
    world.configure("[policy]\ndry_run = true")
    world.sql("UPDATE servers SET baseline = '{}'")
    world.sql("UPDATE audit SET record = 'x'")
    page = client.get("/").text
    assert "A stored baseline is damaged" in page and "dry run" in page
    assert "Damaged" in client.get("/audit").text


@pytest.mark.skipif(sys.platform != "linux", reason="BROWSER chooses the browser")
def test_the_link_that_opens_the_browser_works_once(world, start):
    opened, browser = world.folder / "opened", world.folder / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o700)
    console = start("--port", "0", BROWSER=str(browser))
    link = eventually(lambda: opened.exists() and opened.read_text().strip())
    assert [console.client().get(url).status_code for url in (link, link, console.link)] == [303, 401, 303]


def test_it_says_why_it_cannot_start(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in world.etdi("console", "--port", taken.getsockname()[1], status=2).stderr
    oidc = '[console.oidc]\nclient_id = "c"\nissuer = '
    for toml, cause in [
        ('confirm = "terminal"', "needs a person"),
        ('[console]\nurl = "https://etdi.example"', "needs [console.oidc]"),
        (oidc + '"https://id.example"', "fixed address"),
    ]:
        world.configure(toml)
        refused = world.etdi("console", "--no-open", status=2)
        assert (refused.stdout, cause in refused.stderr) == ("", True)


def test_the_providers_ca_file_is_relative_to_the_home(world, start, capfd):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    world.configure(f'[console.oidc]\nclient_id = "c"\nissuer = "https://127.0.0.1:{port}"\nca_file = "absent.pem"')
    assert start("--no-open", "--port", str(port)).link == ""
    assert f"{world.home / 'absent.pem'}: this is not a readable" in capfd.readouterr().err


def test_sessions_expire_and_one_user_cannot_crowd_out_another():
    sessions, rights = ConsoleSessions(), frozenset(Right)
    ana = sessions.start(ConsoleUser("ana", rights, (), expires=10), now=0)
    first, *rest = [sessions.start(ConsoleUser("bo", rights), now=0) for _ in range(SESSIONS_EACH + 1)]
    assert [sessions.find(session.cookie, 9) for session in (ana, first, rest[0])] == [ana, None, rest[0]]
    assert sessions.find(ana.cookie, 10) is None


def test_the_pages_say_what_denies_calls(world, console, show):
    provider = Provider().trusted_by(world)
    page = {"ui://demo/view": {"contents": [{"text": "<script>draw()</script>"}]}}
    show("demo", provider.sign(), accept=True, pages=page)
    client = console.signed_in()
    assert "Everything matches" in client.get("/").text
    assert "&lt;script&gt;draw()" in client.get("/servers/demo").text
    world.etdi("trust", "revoke", provider.name)
    assert ["KEY_REVOKED" in client.get(path).text for path in ("/", "/servers/demo")] == [True, True]
    assert "Everything matches" not in client.get("/").text
