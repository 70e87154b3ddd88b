"""The one HTTP fetch, with its rules for TLS and proxies."""

import sys

import pytest

from etdi.core import limits
from etdi.core.config.monitoring import AlertSettings
from etdi.core.config.policy import Policy
from etdi.core.config.signing import Contract, ProviderTrust
from etdi.core.errors import EtdiError
from etdi.core.verdict import Denied
from etdi.features.policy.opa import Opa
from etdi.net import tls
from etdi.net.cache import download
from etdi.net.fetch import FetchFailed, fetch
from etdi.net.oauth import endpoints
from etdi.net.proxy import proxy_for
from etdi.store import webhook
from etdi.store.home import Home
from support.authority import CompanyAuthority


@pytest.fixture
def company(tmp_path):
    return CompanyAuthority(tmp_path / "company")


def test_every_kind_of_request_trusts_the_authority_that_node_is_given(world, site, company, monkeypatch):
    server = site(company.tls)
    server.body = b'{"result": true}'
    world.configure(f'[alerts]\nwebhook = "{server.url}"')
    requests = [
        lambda: download(server.url),
        lambda: endpoints.request("key set", server.url),
        lambda: webhook.post(Home(world.home), "id", "{}"),
        lambda: Opa(Policy("opa", url=server.url)).send(b"{}"),
    ]
    for request in requests:
        with pytest.raises((EtdiError, Denied)) as refused:
            request()
        said = refused.value.denial.reason if refused.type is Denied else str(refused.value)
        assert "TLS certificate is not trusted" in said
    assert server.requests == []
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(company.file))
    for request in requests:
        request()
    assert len(server.requests) == len(requests)


@pytest.mark.skipif(sys.platform in ("darwin", "win32"), reason="the store is not a file there")
def test_the_systems_store_is_trusted_beside_added_authorities_but_not_beside_a_ca_file(
    site, company, tmp_path, monkeypatch
):
    other = CompanyAuthority(tmp_path / "other")
    monkeypatch.setattr(tls, "SYSTEM_BUNDLES", (str(tmp_path / "absent"), str(company.file)))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(other.file))
    first, second = site(company.tls), site(other.tls)
    assert [fetch(server.url).status for server in (first, second)] == [200, 200]
    assert fetch(first.url, ca_file=company.file).status == 200
    with pytest.raises(FetchFailed, match="not trusted"):
        fetch(second.url, ca_file=company.file)


def test_an_added_file_that_is_missing_is_skipped_but_a_missing_ca_file_is_an_error(site, company, monkeypatch, caplog):
    server, absent = site(company.tls), company.folder / "absent.pem"
    monkeypatch.setenv("SSL_CERT_FILE", str(company.file))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(absent))
    assert fetch(server.url).status == 200
    assert "absent.pem" in caplog.text
    with pytest.raises(EtdiError, match="not a readable file"):
        fetch(server.url, ca_file=absent)


def test_no_cookie_is_kept_and_no_redirect_is_followed(site):
    server = site()
    server.status, server.headers = 307, {"Set-Cookie": "user=alice", "Location": "/elsewhere"}
    assert [fetch(server.url).status for _ in range(2)] == [307, 307]
    assert [(path, headers["Cookie"]) for path, headers in server.requests] == [("/", None)] * 2


def test_an_answer_is_bounded(site):
    server = site()
    server.body = b"x" * limits.MIB
    assert fetch(server.url).body == server.body
    server.body += b"x"
    with pytest.raises(FetchFailed, match="over 1 MiB"):
        fetch(server.url)


def test_a_proxy_carries_all_but_requests_to_this_machine(site, monkeypatch):
    proxy, server = site(), site()
    monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://"))
    monkeypatch.setenv("no_proxy", "inside.invalid")
    fetch("http://crl.invalid/list")
    fetch(server.url)
    assert [[path for path, _ in each.requests] for each in (proxy, server)] == [["http://crl.invalid/list"], ["/"]]
    monkeypatch.setenv("https_proxy", "")
    for general, expected in ((proxy.url, proxy.url), ("socks5://127.0.0.1:1", None)):
        monkeypatch.setenv("all_proxy", general)
        assert [proxy_for(f"https://{host}/") for host in ("outside.invalid", "inside.invalid")] == [expected, None]


@pytest.mark.parametrize(
    "setting", [ProviderTrust, Contract, AlertSettings, pytest.param(lambda url: Policy("opa", url=url), id="Policy")]
)
def test_every_url_in_the_configuration_meets_one_rule(setting):
    for url in ("https://a.example/b", "http://localhost:1/", "http://127.0.0.2/", "http://[::1]:1"):
        setting(url)
    for url in ("http://a.example", "http://127.0.0.1@a.example", "https://", "https://a:x", "https://a:0", "http://["):
        with pytest.raises(ValueError, match="must be https"):
            setting(url)


def test_a_gateway_for_a_local_server_imports_no_http_library(world):
    loaded = world.modules_for_a_call(world.accepted())
    assert "etdi.gate" in loaded
    assert loaded.isdisjoint({"aiohttp", "httpx2", "http.client", "yarl"})
