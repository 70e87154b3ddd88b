"""The proxy through which a sandbox reaches its granted hosts."""

import asyncio
import socket

import pytest

from etdi.core.definitions.addresses import address_of, is_reserved
from etdi.features.sandbox.grants import Grants
from etdi.features.sandbox.network import FilteringProxy


def ask(request, *permissions):
    """Send bytes to a proxy with these permissions. Returns its answer, and the permissions that it found lacking."""
    blocked = []

    async def exchange():
        proxy = FilteringProxy(Grants.of(permissions).hosts, blocked.append)
        async with await asyncio.start_server(proxy.serve, "127.0.0.1") as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(request.encode())
            answer = await reader.read()
            writer.close()
        return answer.decode()

    return asyncio.run(exchange()), blocked


@pytest.fixture
def lookups(web, monkeypatch):
    """There is no other proxy, and every name stands for this machine. It lists the names that were looked up."""
    monkeypatch.setenv("no_proxy", "*")
    names, real = [], socket.getaddrinfo

    def look_up(host, *arguments, **options):
        if host.endswith(".test"):
            names.append(host)
        return real("127.0.0.1" if host.endswith(".test") else host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return names


def test_a_request_and_a_tunnel_reach_a_granted_port(site, lookups):
    page = site()
    plain = f"GET http://{page.address}/a?b=1 HTTP/1.1\r\nHost: other\r\nProxy-Connection: keep-alive\r\nX: y\r\n\r\n"
    assert ask(plain, f"net:{page.address}")[0].endswith("a fjord")
    assert page.requests == [("GET /a?b=1 HTTP/1.1", {"Host": page.address, "X": "y", "Connection": "close"})]
    answer, _ = ask(f"CONNECT localhost:{page.server_port} HTTP/1.0\r\n\r\nGET / HTTP/1.0\r\n\r\n", "net:localhost")
    assert answer.startswith("HTTP/1.1 200")
    assert answer.endswith("a fjord")


@pytest.mark.parametrize("granted", ["net:*", "net:*.test"])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "site.test", "127.1"])
def test_no_wildcard_leads_to_this_machine(site, lookups, granted, host):
    page = site()
    answer, blocked = ask(f"GET http://{host}:{page.server_port}/ HTTP/1.1\r\n\r\n", granted)
    assert (answer.split()[1], page.visits, len(blocked)) == ("403", 0, 1)


def test_a_name_may_stand_for_an_address_that_is_granted_too(site, lookups):
    page = site()
    request = f"GET http://site.test:{page.server_port}/ HTTP/1.1\r\n\r\n"
    assert ask(request, "net:site.test")[1] == [f"net:{page.address}"]
    assert ask(request, "net:site.test", f"net:{page.address}")[0].endswith("a fjord")


def test_a_name_that_is_not_granted_is_not_even_looked_up(lookups):
    assert ask("CONNECT data.site.test:443 HTTP/1.1\r\n\r\n", "net:site.test", "net:*:80")[1] == [
        "net:data.site.test:443"
    ]
    assert lookups == []


def test_the_users_own_proxy_gets_one_request_and_its_login(web):
    first, second = (f"GET http://{host}/ HTTP/1.1\r\n\r\n" for host in ("site.test", "other.test"))
    assert ask(first + second, "net:site.test")[0].endswith("a fjord")
    assert ask("CONNECT site.test:443 HTTP/1.1\r\n\r\n", "net:*")[0].split()[1] == "403"  # as that proxy has said
    assert [line for line, _ in web.requests] == ["GET http://site.test/ HTTP/1.1", "CONNECT site.test:443 HTTP/1.1"]
    assert {headers["Proxy-Authorization"] for _, headers in web.requests} == {"Basic dXNlcjpkdW1teQ=="}


@pytest.mark.parametrize(
    "head", ["nonsense", "GET /path HTTP/1.1", "CONNECT a.test:99999 HTTP/1.1", "GET http://[ HTTP/1.1"]
)
def test_a_malformed_request_is_refused(web, head):
    assert ask(f"{head}\r\n\r\n", "net:*")[0].split()[1] in ("400", "403")
    assert web.requests == []


def test_the_addresses_that_only_their_own_permission_grants():
    reserved = "0.0.0.0 :: ::1 a.localhost. 169.254.1.1 fe80::1%eth0 ::ffff:127.0.0.1 64:ff9b::a9fe:101 2002:7f00:1::"
    assert all(map(is_reserved, reserved.split()))
    assert not any(map(is_reserved, ["example.com", "10.0.0.7", "2001:db8::1"]))
    assert is_reserved("::ffff:10.0.0.7", [address_of("10.0.0.7")])
