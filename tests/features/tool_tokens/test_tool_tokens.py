import os

import pytest

from support.host import code, text
from support.signing import Provider
from support.world import tool

API = "https://tools.example"


def carrying(token, definition=None):
    definition = definition or tool()
    return {**definition, "_meta": {**definition.get("_meta", {}), "etdi/token": token}}


@pytest.fixture
def require(world, idp):
    return lambda more="": world.configure(f'[servers.demo.token]\nissuer = "{idp.issuer}"\naudience = "{API}"\n{more}')


def test_a_token_is_checked_kept_from_the_host_and_renewed_without_a_review(world, idp, require):
    require()
    tokens = [idp.token(API, client="echo") for _ in range(2)]
    server = world.accepted(tools=[carrying(tokens[0])])
    host = world.connect(server)
    assert code(host.call()) is None
    server.set(tools=[carrying(tokens[1])])
    assert code(host.call()) is None
    assert [listed["name"] for listed in host.tools()] == ["echo"]
    assert world.states() == {"demo": "accepted"}
    kept = b"".join(path.read_bytes() for path in world.home.iterdir() if path.is_file()) + host.transcript.encode()
    assert not any(token.rpartition(".")[2].encode() in kept for token in tokens)

    for why, definition in {
        "no token": tool(),
        "another audience": carrying(idp.token("https://other.example", client="echo")),
        "another subject": carrying(idp.token(API, client="other")),
        "expired": carrying(idp.token(API, client="echo", claims={"exp": 1})),
        "servers.demo.token.max_token_seconds": carrying(idp.token(API, client="echo", lifetime=7200)),
        "not signed by": carrying(tokens[0].rpartition(".")[0] + "." + tokens[1].rpartition(".")[2]),
    }.items():
        server.set(tools=[definition])
        denied = host.call()
        assert (code(denied), why in text(denied)) == ("TOKEN_INVALID", True), why
    assert len(server.calls) == 2


def test_the_scopes_must_cover_the_signed_permissions(world, idp, require):
    require()
    provider = Provider()
    provider.trusted_by(world)
    signed = provider.sign(permissions=["read", "write", "net:api.example"], sub="acme.echo")
    server = world.accepted(tools=[carrying(idp.token(API, "read write", client="acme.echo"), signed)])
    host = world.connect(server)
    assert code(host.call()) is None
    server.set(tools=[carrying(idp.token(API, "read", client="acme.echo"), signed)])
    assert "do not cover" in text(host.call())
    assert len(server.calls) == 1


def test_an_opaque_token_is_introspected(world, idp, require):
    require('subject = "provider"\nclient_id = "client"\nclient_secret_env = "DEMO_SECRET"')
    server = world.accepted(tools=[carrying(idp.token(API, client="provider", opaque=True))])
    host = world.connect(server, env={**os.environ, "DEMO_SECRET": idp.client()})
    assert code(host.call()) is None
    revoked = idp.token(API, client="provider", opaque=True)
    idp.revoke(revoked, client="provider")
    server.set(tools=[carrying(revoked)])
    assert code(host.call()) == "TOKEN_INVALID"
    assert len(server.calls) == 1


def test_a_token_names_no_provider_that_etdi_would_ask(world, idp):
    server = world.accepted(tools=[carrying(idp.token(API))])
    before = len(idp.requests("/jwks"))
    assert code(world.connect(server).call()) is None
    assert len(idp.requests("/jwks")) == before
