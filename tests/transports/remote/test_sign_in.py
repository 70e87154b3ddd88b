"""`etdi login` and `logout`, against a real identity provider."""

import json
import os
import stat
import subprocess
import sys

import httpx2
import pytest

from support.host import LEGACY, code, text
from support.identity import IdentityProvider


@pytest.fixture(scope="module")
def idp(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("idp"), opaque=True, scopes=["read", "write"]) as provider:
        yield provider


@pytest.fixture
def front(world, remote, idp):
    """A server that takes only the provider's tokens for its own URL. A call needs the scope `front.needs`."""
    world.configure("recheck_seconds = 0")
    front = remote()
    front.needs, front.refused = "read", set()
    metadata = {"resource": front.url, "authorization_servers": [idp.issuer], "scopes_supported": ["read"]}

    def guard(exchange):
        if exchange.path == "/metadata":
            return exchange.reply(200, json.dumps(metadata).encode())
        token = exchange.headers.get("authorization", "").removeprefix("Bearer ")
        claims = idp.introspect(token) if token and token not in front.refused else {}
        challenge = f'Bearer resource_metadata="{front.origin}/metadata"'
        if claims.get("aud") != front.url:
            return exchange.reply(401, www_authenticate=challenge)
        if exchange.method == "tools/call" and front.needs not in claims["scope"].split():
            return exchange.reply(
                403, www_authenticate=f'{challenge}, error="insufficient_scope", scope="{front.needs}"'
            )
        return False

    idp.client()
    front.intercept = guard
    return front


def login(world, idp, *flags):
    """Run the command, and be the user at the browser."""
    environment = {**os.environ, "BROWSER": f'"{sys.executable}" -S -c pass %s'}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*world.command, "login", "demo", *flags], env=environment, **pipes) as process:
        try:
            invitation = process.stderr.readline()
            assert idp.issuer in invitation, invitation + process.stderr.read()
            httpx2.get(idp.sign_in(invitation.split()[-1]), trust_env=False)
            said = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0, said
    return said[0]


def last_token(front):
    return front.headers_of("tools/list")[-1]["authorization"].removeprefix("Bearer ")


def test_from_the_first_refusal_through_more_scopes_to_signing_out(world, front, idp):
    host = front.connect(greet=False, stderr=subprocess.PIPE)
    said = host.request("initialize", {"protocolVersion": LEGACY, "capabilities": {}})["error"]["message"]
    assert "Ask the user to sign in" in said
    assert "login" not in said
    assert f"etdi --home {world.home} login demo --url {front.url}" in host.process.stderr.readline().decode()

    assert "Signed in to demo" in login(world, idp)
    host.greet().tools()
    world.accept_all()
    assert code(host.call()) is None
    token = last_token(front)
    holders = [path for path in world.home.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
    assert [(stat.S_IMODE(path.stat().st_mode), path.parent.parent.name) for path in holders] == [(0o600, "sign-in")]

    front.needs = "write"
    assert "more scopes" in host.request("tools/call", {"name": "echo"})["error"]["message"]
    assert "write" in login(world, idp)
    assert code(host.call()) is None
    assert len(front.server.calls) == 2

    token = front.headers_of("tools/call")[-1]["authorization"].removeprefix("Bearer ")
    assert "provider revoked" in world.etdi("logout", "demo").stdout
    assert not idp.introspect(token)["active"]
    assert "Ask the user to sign in" in text(host.call())
    assert len(front.server.calls) == 2
    assert [record["event"] for record in world.audit() if "sign" in record["event"]] == [
        *["signed-in"] * 2,
        "signed-out",
    ]


def test_gateways_that_refresh_at_once_keep_the_sign_in_until_the_provider_ends_it(world, front, idp):
    login(world, idp, "--url", front.url)
    hosts = [front.accepted(), front.connect(), front.connect()]
    before = len(idp.requests("/token"))
    for _ in range(2):
        front.refused.add(last_token(front))
        calls = [(host, host.start_call()) for host in hosts]
        assert [code(host.response(call)["result"]) for host, call in calls] == [None] * 3
    assert [(sent["grant_type"], sent["status"]) for sent in idp.requests("/token")[before:]] == [
        ("refresh_token", 200)
    ] * 2

    idp.stop()
    idp.start()  # it has forgotten every client and token
    idp.client()
    assert "sign-in has expired. Ask the user" in text(hosts[0].call())
    assert len(front.server.calls) == 6


def test_a_gateway_with_client_credentials_needs_no_person(world, front, idp):
    world.configure(
        f"""[servers.demo.http.oauth]
        grant = "client_credentials"
        issuer = "{idp.issuer}"
        client_id = "gateway"
        client_secret_env = "DEMO_SECRET"
        scopes = ["read"]"""
    )
    host = front.accepted(env={**os.environ, "DEMO_SECRET": idp.client("gateway")})
    assert code(host.call()) is None
    assert idp.introspect(last_token(front))["client_id"] == "gateway"


def test_an_agents_shell_cannot_sign_in(world, front):
    world.configure('confirm = "terminal"')
    assert "needs a person" in world.etdi("login", "demo", "--url", front.url, status=2).stderr
    assert front.requests == []
