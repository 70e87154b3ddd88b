"""Remote servers that work when a host reaches them directly, and so must work through etdi."""

import asyncio
import json
import os

import pytest

from entrances.serve.gateway import Client, Gateway
from etdi.store.home import Home
from etdi.transports.remote.client import Client as HttpClient
from etdi.transports.remote.credentials import BearerToken
from etdi.transports.remote.endpoint import RemoteServer
from etdi.transports.target import Target
from support.authority import CompanyAuthority
from support.host import LEGACY, MODERN, code
from support.identity import IdentityProvider


def test_an_optional_key_that_is_not_given_is_sent_empty(world, remote):
    front = remote()
    entry = {
        "type": "http",
        "url": front.url,
        "headers": {"X-Key": "${NO_KEY:-}", "Authorization": "Bearer ${NO_KEY:-}"},
    }
    (world.folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"demo": entry}}))
    world.etdi("protect", ".mcp.json", "--yes")
    world.accept()
    wrapped = json.loads((world.folder / ".mcp.json").read_text())["mcpServers"]["demo"]
    env = {name: value.replace("${NO_KEY:-}", "") for name, value in wrapped["env"].items()}
    host = world.host([wrapped["command"], *wrapped["args"]], env=os.environ | env).greet()
    assert code(host.call()) is None
    assert {(headers["x-key"], headers["authorization"]) for *_, headers in front.requests} == {("", "Bearer")}


@pytest.mark.parametrize("value", ["", "Bearer "])
def test_an_empty_header_is_no_secret_and_replaces_none(world, value):
    def server(url):
        target = Target(url=url, env={"KEY": value}, headers_env={"Authorization": "KEY"})
        return RemoteServer.of(Home(world.home), "demo", target)

    assert server("http://mcp.example/").credentials == {}
    assert server("https://a:b@mcp.example/").credentials == {"authorization": "Basic YTpi"}


def balance(front):
    """Put a load balancer before the server. It gives a cookie to each newcomer, and loses a session without it."""
    cookies = []

    def intercept(exchange):
        cookie = exchange.headers["cookie"]
        if cookie is None and not ("mcp-session-id" in exchange.headers or exchange.path.startswith("/post/")):
            cookies.append(cookie := f"AWSALB={len(cookies)}/a+b==")
            end_headers = exchange.end_headers

            def with_cookie():
                del exchange.end_headers  # the connection may carry more requests
                exchange.send_header("set-cookie", f"{cookie}; Path=/; Secure")
                end_headers()

            exchange.end_headers = with_cookie
        return cookie not in cookies and exchange.reply(404)

    front.intercept = intercept
    return cookies


@pytest.mark.parametrize(("style", "flags"), [("stream", ()), ("sse", ("--sse",))])
def test_a_load_balancers_cookie_is_sent_back_and_not_stored(world, remote, style, flags):
    front = remote(style)
    cookies = balance(front)
    host = front.accepted(LEGACY, *flags)
    assert code(host.call()) is None
    assert front.headers_of("tools/call")[0]["cookie"] == cookies[0]
    host.close()
    assert not [path for path in world.home.rglob("*") if path.is_file() and b"AWSALB" in path.read_bytes()]


def test_the_users_of_one_gateway_share_no_cookie(world, remote, tmp_path_factory):
    front = remote()
    balance(front)
    with IdentityProvider(tmp_path_factory.mktemp("company")) as company:
        world.configure(
            f'[serve.auth]\nissuer = "{company.issuer}"\n[servers.demo]\nurl = "{front.url}"\nshared = true'
        )
        world.accept()
        with Gateway(world) as gateway:
            for user in ("alice", "bob", "alice"):
                token = company.token(gateway.url(), claims={"sub": user})
                assert code(Client(gateway.url(), MODERN, token).call()) is None
    first, other, again = (headers["cookie"] for headers in front.headers_of("tools/call"))
    assert first == again != other


@pytest.mark.parametrize("variable", ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_a_companys_authority_is_trusted_for_the_server_and_for_signing_in(world, remote, variable):
    company = CompanyAuthority(world.folder / "company")
    front, provider = remote(tls=company.tls), remote(tls=company.tls)
    documents = {
        "/metadata": {"resource": front.url, "authorization_servers": [provider.origin]},
        "/.well-known/oauth-authorization-server": {
            "issuer": provider.origin,
            "authorization_endpoint": f"{provider.origin}/authorize",
            "token_endpoint": f"{provider.origin}/token",
            "response_types_supported": ["code"],
            "grant_types_supported": ["client_credentials"],
        },
        "/token": {"access_token": "dummy", "token_type": "Bearer", "expires_in": 600},
    }

    def guard(exchange):
        if exchange.path in documents:
            return exchange.reply(200, json.dumps(documents[exchange.path]).encode())
        challenge = f'Bearer resource_metadata="{front.origin}/metadata"'
        return exchange.headers["authorization"] != "Bearer dummy" and exchange.reply(401, www_authenticate=challenge)

    front.intercept = provider.intercept = guard
    world.configure(
        f"""[servers.demo.http]
        headers_env = {{ Authorization = "NO_KEY" }}
        [servers.demo.http.oauth]
        grant = "client_credentials"
        issuer = "{provider.origin}"
        client_id = "gateway"
        client_secret_env = "DEMO_SECRET"
        """
    )
    given = company.folder if variable == "SSL_CERT_DIR" else company.file
    host = front.accepted(env={**os.environ, "DEMO_SECRET": "dummy", "NO_KEY": "", variable: str(given)})
    assert code(host.call()) is None
    assert provider.headers_of("POST")


def test_cookies_outlast_a_refreshed_token_but_not_signing_out(world, remote, monkeypatch):
    front, tokens = remote(), ["first", "refreshed", None]
    front.intercept = lambda exchange: exchange.reply(200, set_cookie="user=alice")

    async def token(_self):
        return tokens.pop(0)

    async def converse():
        client = HttpClient(RemoteServer.of(Home(world.home), "demo", Target(url=front.url)))
        while tokens:
            (await client.request("GET", client.url, {})).release()
        await client.close()

    monkeypatch.setattr(BearerToken, "token", token)
    asyncio.run(converse())
    assert [headers["cookie"] for headers in front.headers_of("GET")] == [None, "user=alice", None]
