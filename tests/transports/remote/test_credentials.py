"""Which server is spoken to, and who gets to see the user's secrets."""

import os
import ssl
import subprocess

import pytest

from etdi.net.proxy import proxy_for
from support.host import LEGACY, code, text
from support.needs import program

KEY = {**os.environ, "DEMO_KEY": "dummy-secret"}
WITH_KEY = (LEGACY, "--header-env", "X-Api-Key=DEMO_KEY")


def refusal(host):
    return host.request("initialize", {"protocolVersion": LEGACY, "capabilities": {}})["error"]["message"]


def stored(world):
    return b"".join(path.read_bytes() for path in world.home.rglob("*") if path.is_file())


def test_another_url_is_not_contacted_until_it_is_reviewed(world, remote):
    first, second = remote(), remote()
    first.accepted().close()
    assert code(second.connect().call()) in ("CODE_CHANGED", "BASELINE_DRIFT")
    assert second.requests == []
    assert world.states() == {"demo": "drifted"}


def test_secrets_in_headers_and_in_the_url_are_sent_but_not_stored(world, remote):
    front, paths = remote(), set()
    front.intercept = lambda exchange: paths.add(exchange.path)
    url = front.url.replace("//", "//me:dummy-secret@") + "?tools=all&api_key=dummy-secret"
    front.accepted(*WITH_KEY, url=url, env=KEY).close()
    sent = {(headers["x-api-key"], headers["authorization"]) for *_, headers in front.requests}
    assert sent == {("dummy-secret", "Basic bWU6ZHVtbXktc2VjcmV0")}
    assert paths == {"/mcp?tools=all&api_key=dummy-secret"}
    assert b"dummy-secret" not in stored(world)
    assert b"&api_key=sha256-" in stored(world)


def test_a_missing_variable_is_named_and_nothing_is_sent(world, remote):
    world.configure('[servers.demo.http]\nheaders_env = { X-Api-Key = "DEMO_KEY" }')
    front = remote()
    assert "DEMO_KEY" in text(front.connect().call())
    assert front.requests == []


@pytest.mark.parametrize("pair", ["Authorization=Bearer dummy-secret", "Authorization: dummy-secret", "Mcp-Name=A"])
def test_a_bad_header_flag_is_refused_without_repeating_it(world, pair):
    said = world.etdi("run", "demo", "--url", "http://127.0.0.1/", "--header-env", pair, status=2).stderr
    assert "--header-env" in said
    assert "dummy-secret" not in said


@pytest.mark.parametrize("way", ["redirect", "endpoint"])
def test_nothing_follows_a_pointer_to_another_origin(remote, way):
    front, other = remote(), remote()
    if way == "redirect":
        front.intercept = lambda exchange: exchange.reply(307, location=other.url)
    else:
        event = f"event: endpoint\ndata: {other.url}\n\n".encode()
        front.intercept = lambda exchange: exchange.reply(405) if exchange.method else exchange.stream(start=event)
    assert "another origin" in refusal(front.connect(*WITH_KEY, greet=False, env=KEY))
    assert other.requests == []


def test_a_redirect_within_the_origin_is_followed(remote):
    front = remote()
    front.intercept = lambda exchange: exchange.path == "/mcp" and exchange.reply(307, location="/mcp/")
    assert code(front.accepted().call()) is None
    assert len(front.server.calls) == 1


def test_a_proxy_is_used_except_for_this_machine(remote, monkeypatch):
    proxy, url, targets = remote(), "http://mcp.invalid/mcp", set()
    proxy.intercept = lambda exchange: targets.add(exchange.path)
    monkeypatch.setenv("http_proxy", proxy.origin)
    monkeypatch.setenv("no_proxy", "inside.invalid")
    assert [proxy_for(each) for each in (url, "http://inside.invalid/", proxy.url)] == [proxy.origin, None, None]
    proxy.connect(url=url)
    assert targets == {url}


def test_tls_is_verified_and_takes_a_private_authority_and_a_client_certificate(world, remote):
    for name in ("server", "client"):
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
        files = f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([program("openssl"), *(options + files).split()], cwd=world.home, check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=world.home / "client.pem")
    tls.load_cert_chain(world.home / "server.pem", world.home / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    front = remote(tls=tls)
    assert "certificate is not trusted" in refusal(front.connect(greet=False))
    authority = '[servers.demo.http]\nca_file = "server.pem"\n'
    world.configure(authority)
    assert "no answer" in refusal(front.connect(greet=False))
    assert front.requests == []
    world.configure(authority + 'cert_file = "client.pem"\nkey_file = "client.key"')
    assert code(front.accepted().call()) is None
    wrong_name = front.url.replace("127.0.0.1", "localhost")
    world.etdi("forget", "demo")
    assert "certificate is not trusted" in refusal(front.connect(url=wrong_name, greet=False))
