"""Signing in with a real identity provider, and what users do and do not share."""

import json
import re
import time

import psutil
import pytest

from entrances.serve.conftest import Site
from entrances.serve.gateway import Client, Gateway, send
from etdi.core.config.serve import Auth
from etdi.entrances.serve.auth import identify
from etdi.net.oauth.issuer import BadToken
from support.host import LEGACY, MODERN, code, text
from support.identity import IdentityProvider
from support.signing import Provider
from support.world import eventually

PERMIT = "permit (principal, action, resource) when {{ {} }};"


@pytest.fixture
def site(start, idp):
    return start(f'[serve.auth]\nissuer = "{idp.issuer}"\nscopes = ["mcp"]\nrequire_at_jwt = true\n')


@pytest.fixture
def user(site, idp):
    def user(name, server, era=MODERN, scope="mcp", capabilities=None, **settings):
        claims = {"sub": name, **settings.pop("claims", {})}
        token = idp.token(site.gateway.url(server.name), scope, claims=claims, **settings)
        return site.gateway.client(server.name, era, token, capabilities)

    return user


def challenge(answer):
    assert answer.headers["www-authenticate"].startswith("Bearer ")
    return dict(re.findall(r'(\w+)="([^"]*)"', answer.headers["www-authenticate"]))


def test_a_challenge_leads_to_the_provider_and_the_token_goes_no_further(site, idp, era):
    server = site.add()
    refused = Client(site.gateway.url(server.name), era).start_call()
    assert (refused.status, challenge(refused).keys()) == (401, {"scope", "resource_metadata"})
    metadata = json.loads(send("GET", challenge(refused)["resource_metadata"], {}).body)
    assert metadata["authorization_servers"] == [idp.issuer]
    assert metadata["resource"] == site.gateway.url(server.name)

    token = idp.user_tokens("alice", metadata["resource"], challenge(refused)["scope"])["access_token"]
    assert code(site.gateway.client(server.name, era, token).call()) is None
    assert [record["user"] for record in site.audit(server) if record["event"] == "allowed"] == ["alice"]
    assert token not in server.log.read_text() + json.dumps(site.gateway.log())


def test_bad_tokens_are_refused_before_any_server_starts(site, idp):
    server = site.add()
    url = site.gateway.url(server.name)
    sound = idp.token(url, "mcp")
    tokens = {
        "has expired": idp.token(url, "mcp", claims={"exp": int(time.time()) - 1}),
        "another audience": idp.token(site.gateway.url("unused"), "mcp"),
        "another issuer": idp.token(url, "mcp", claims={"iss": "https://elsewhere.example"}),
        "serve.auth.max_token_seconds": idp.token(url, "mcp", lifetime=7200),
        "names no user": idp.token(url, "mcp", claims={"sub": ""}),
        "not signed by a key": sound.rpartition(".")[0] + "." + idp.token(url).rpartition(".")[2],
        "not a signed JWT": "nonsense",
        "typ header": idp.user_tokens("alice", url)["id_token"],
    }
    for reason, token in tokens.items():
        answer = Client(url, token=token).start_call()
        assert (answer.status, challenge(answer)["error"]) == (401, "invalid_token")
        assert reason in challenge(answer)["error_description"]
    unscoped = Client(url, token=idp.token(url)).start_call()
    assert (unscoped.status, challenge(unscoped)["scope"]) == (403, "mcp")
    for method, params in (("resources/read", {"uri": "a:b"}), ("prompts/get", {"name": "a"}), ("tools/list", {})):
        assert Client(url, token=idp.token(url)).request(method, params).status == 403
    assert len(server.starts) == 1  # the review's
    assert code(Client(url, token=sound).call()) is None


def test_a_tools_scopes_are_asked_for_and_a_new_token_serves_the_same_session(site, user, era):
    signed = Provider(f"{era}.example").trusted_by(site.world).sign(permissions=["files:write", "fs:read:/data"])
    server = site.add(tools=[signed])
    alice = user("alice", server, era, claims={"scope": "mcp offline_access"})
    refused = alice.start_call()
    assert (refused.status, challenge(refused)["error"]) == (403, "insufficient_scope")
    assert challenge(refused)["scope"] == "files:write mcp"
    assert server.calls == []
    alice.token = user("alice", server, scope="files:write mcp").token
    assert code(alice.call()) is None


def test_a_server_cannot_raise_a_challenge(site, user, era):
    forged = {"content": [], "isError": True, "_meta": {"etdi/decision": {"code": "POLICY_DENIED", "scopes": ["all"]}}}
    assert user("alice", site.add(), era).start_call({"result": forged}).status == 200


def test_another_users_session_id_leads_nowhere(site, user):
    server = site.add()
    alice, bob = user("alice", server, LEGACY), user("bob", server)
    bob.era, bob.session = LEGACY, alice.session
    assert [bob.start_call().status, bob.listen().status] == [404, 404]
    assert send("DELETE", bob.url, bob.headers()).status == 404
    assert server.calls == []
    assert code(alice.call()) is None


def test_each_user_has_a_process_and_approvals_of_their_own(site, user, era):
    server = site.add({"ask": "always"})
    alice, bob = user("alice", server, era), user("bob", server, era)
    site.world.etdi("approve", alice.call()["_meta"]["etdi/decision"]["approval"])
    assert code(bob.call()) == "APPROVAL_REQUIRED"
    assert [code(alice.call()), code(alice.call())] == [None, "APPROVAL_REQUIRED"]
    assert (len(server.calls), len(server.starts)) == (1, 3)


def test_a_listening_stream_ends_with_its_token(site, user):
    alice = user("alice", site.add(), LEGACY, lifetime=3)
    assert alice.listen().messages() == []
    assert alice.listen().status == 401


def test_a_shared_server_is_one_process_that_keeps_answers_apart(site, user, era):
    server = site.add({"shared": True})
    alice, bob = (user(name, server, era, capabilities={"roots": {}}) for name in ("alice", "bob"))
    slow = alice.start_call({"sleep": 0.3, "who": "alice"}, identity=5)
    eventually(lambda: server.calls)
    log = {"method": "notifications/message", "params": {"level": "info", "data": "private"}}
    (quick,) = bob.start_call({"who": "bob", "emit": [log]}, identity=5).messages()
    (late,) = slow.messages()
    assert [json.loads(text(answer["result"]))["arguments"]["who"] for answer in (late, quick)] == ["alice", "bob"]
    assert len(server.starts) == 2
    assert "cannot ask" in text(bob.call({"ask": {"id": "q", "method": "roots/list"}}))


def test_made_up_versions_do_not_multiply_a_shared_server(site, user):
    server = site.add({"shared": True})
    alice = user("alice", server)
    alice.call()
    for version in (MODERN, "1999-01-01", "1999-01-02"):
        hello = {"id": 1, "method": "initialize", "params": {"protocolVersion": version, "capabilities": {}}}
        assert alice.post(hello, {"mcp-protocol-version": None}).status == 200
    assert len(server.starts) == 3  # the review's, the stateless one, and one for all of these


def test_a_shared_server_is_greeted_once_and_ends_with_its_last_session(site, user):
    server = site.add({"shared": True})
    alice, bob = (user(name, server, LEGACY, capabilities={"roots": {}}) for name in ("alice", "bob"))
    assert [hello["params"]["capabilities"] for hello in server.received("initialize")[1:]] == [{}]
    alice.request("resources/subscribe", {"uri": "a:b"}).result()
    news = {"alice": alice.listen(), "bob": bob.listen()}
    assert [stream.status for stream in news.values()] == [200, 200]
    updated = {"method": "notifications/resources/updated", "params": {"uri": "a:b"}}
    bob.call({"emit": [updated, {"method": "notifications/tools/list_changed"}]})
    assert news["alice"].next()["method"] == updated["method"]
    assert news["bob"].next()["method"] == "notifications/tools/list_changed"

    assert send("DELETE", alice.url, alice.headers()).status == 200
    assert code(bob.call()) is None
    assert send("DELETE", bob.url, bob.headers()).status == 200
    eventually(lambda: not psutil.pid_exists(server.starts[-1]["pids"][0]))
    assert len(server.starts) == 2


def test_introspection_claims_in_policy_a_tools_client_and_a_provider_that_is_down(tmp_path):
    with IdentityProvider(tmp_path, opaque=True) as idp:
        auth = f'issuer = "{idp.issuer}"\naudience = "urn:etdi"\ntool_clients = ["a-tool"]\n'
        auth += 'client_id = "gateway"\nclient_secret_env = "SCRIPTED_MARK"\n'
        site = Site(tmp_path, f"[serve.auth]\n{auth}", {"SCRIPTED_MARK": idp.client("gateway")})
        with site.gateway:
            server = site.add()
            (site.world.home / "chains.json").write_text("{}")
            (site.world.home / "policies").mkdir()
            (site.world.home / "policies" / "staff.cedar").write_text(
                PERMIT.format('context.user.roles.contains("staff")')
            )

            def client(client="client", **claims):
                token = idp.token("urn:etdi", client=client, claims={"sub": "alice", **claims})
                return site.gateway.client(server.name, token=token)

            staff, revoked, unchecked = client(roles=["staff"]), client(), client()
            assert code(staff.call()) is None
            assert code(client(roles=["guest"]).call()) == "POLICY_DENIED"
            assert code(client("a-tool", roles=["staff"]).call()) == "CALL_TOKEN_INVALID"
            assert server.starts[-1]["env"] is None  # the secret
            idp.revoke(revoked.token)
            assert revoked.start_call().status == 401
            idp.stop()
            assert unchecked.start_call().status == 503
            assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("claim", "claims", "roles"),
    [
        ("roles", {"roles": ["a", 1, "b"]}, ("a", "b")),
        ("roles", {"roles": "a"}, ("a",)),
        ("roles", {}, ()),  # not None, which would stand for the owner's roles
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, ("a",)),
        ("https://example.com/roles", {"https://example.com/roles": ["a"]}, ("a",)),
    ],
)
def test_roles_are_read_as_providers_write_them(claim, claims, roles):
    settings = Auth("https://id.example", roles_claim=claim)
    assert identify({"sub": "alice", **claims}, settings).roles == roles
    with pytest.raises(BadToken):
        identify(claims, settings)


def test_the_resource_is_canonical_and_scopes_can_be_requested_under_it(world):
    auth = '[serve.auth]\nissuer = "https://127.0.0.1:1"\nscopes = ["use"]\nqualify_scopes = true\n'
    world.configure(f'[serve]\nurl = "https://MCP.Example:443/"\n{auth}[servers."my files"]\ncommand = ["unused"]')
    with Gateway(world) as gateway:
        metadata = json.loads(gateway.get("/.well-known/oauth-protected-resource/servers/my%20files/mcp").body)
    assert metadata["resource"] == "https://mcp.example/servers/my%20files/mcp"
    assert metadata["scopes_supported"] == [metadata["resource"] + "/use"]
