"""Each bad request gets its status, reaches no server, and leaves other clients alone."""

import re
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from entrances.serve.conftest import Site
from entrances.serve.gateway import Client, send
from etdi.core import limits
from etdi.entrances.serve.quota import Quota
from etdi.entrances.serve.refusal import Refusal
from etdi.entrances.serve.streams import Stream
from support.host import LEGACY, MODERN, PATIENCE, code
from support.world import eventually, tool

REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
CALL = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo"}}'


@pytest.fixture
def tight(start, idp):
    return start(
        "[serve]\nmax_body_bytes = 10000\nread_seconds = 1\nmax_user_requests = 3\nmax_user_processes = 2\n"
        f'idle_seconds = 2\n[serve.auth]\nissuer = "{idp.issuer}"\naudience = "urn:etdi"\n'
    )


def token(idp, name):
    return idp.token("urn:etdi", claims={"sub": name})


def connect(client):
    return socket.create_connection(("127.0.0.1", urlsplit(client.url).port), PATIENCE)


def raw(client, data):
    """Send these bytes and no more, and return what comes back first."""
    with connect(client) as connection:
        connection.sendall(data)
        return connection.recv(1000)


def head(client, **more):
    headers = client.headers(host=urlsplit(client.url).netloc, **more)
    lines = [f"POST {urlsplit(client.url).path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items() if v)]
    return "\r\n".join([*lines, "", ""]).encode()


def test_headers_that_are_wrong_or_disagree_with_the_body(site):
    server = site.add(tools=[tool(inputSchema=REGION)])
    client = site.gateway.client(server.name)
    cases = [
        ({"host": "rebound.example"}, 421, -32600),
        ({"origin": "https://elsewhere.example"}, 403, -32600),
        ({"origin": "http://127.0.0.1:1"}, 403, -32600),
        ({"origin": "null"}, 403, -32600),
        ({"content-type": "text/plain"}, 415, -32600),
        ({"content-encoding": "gzip"}, 415, -32600),
        ({"accept": "text/html"}, 406, -32600),
        ({"mcp-method": "tools/list"}, 400, -32020),
        ({"mcp-name": "other"}, 400, -32020),
        ({"mcp-name": None}, 400, -32020),
        ({"Mcp-Name": "echo"}, 400, -32020),  # twice
        ({"mcp-protocol-version": LEGACY}, 400, -32020),
        ({"mcp-protocol-version": None}, 400, -32020),
        ({"mcp-param-region": "west"}, 400, -32020),
        ({"mcp-param-region": None}, 400, -32020),
    ]
    for headers, status, error in cases:
        answer = client.start_call({"region": "east"}, headers={"mcp-param-region": "east", **headers})
        assert (answer.status, answer.next()["error"]["code"]) == (status, error), headers
    assert server.calls == []
    sound = {"mcp-param-region": "=?base64?ZWFzdA==?=", "origin": site.gateway.address}
    assert code(client.call({"region": "east"}, headers=sound)) is None


def test_bodies_that_have_no_single_meaning(site):
    server = site.add()
    client = site.gateway.client(server.name, LEGACY)
    twice, unnumbered = CALL.replace(b'"name"', b'"name":"x","name"'), CALL.replace(b'"id":1,', b"")
    for body in (b"", b"{", b"\xff", b"[%b]" % CALL, twice, unnumbered, b"[" * 100_000):
        answer = client.post(body)
        assert (answer.status, "etdi refused" in answer.next()["error"]["message"]) == (400, True)
    assert server.calls == []
    assert code(client.post(CALL.replace(b",", b",\r\n")).result()) is None


def test_requests_that_fit_neither_era(site):
    server = site.add()
    url = site.gateway.url(server.name)
    assert Client(url, LEGACY).start_call().status == 400  # no session
    assert Client(url, MODERN).post(CALL).status == 400  # no `_meta`
    assert Client(url, MODERN).initialize().status == 404
    assert Client(url, "2099-01-01").start_call().next()["error"]["data"]["supported"] == [MODERN]
    assert [send(verb, url, {}).status for verb in ("GET", "DELETE", "PUT")] == [405, 405, 405]
    assert Client(site.gateway.url("absent")).start_call().status == 404
    assert len(server.starts) == 1  # the review's


def test_oversized_and_slow_requests(tight, idp):
    server = tight.add()
    client = tight.gateway.client(server.name, token=token(idp, "slow"))
    chunked = head(client, **{"transfer-encoding": "chunked"})
    assert raw(client, head(client, **{"content-length": 10**12})).startswith(b"HTTP/1.1 413")
    assert raw(client, chunked + b"2711\r\n" + b" " * 10001).startswith(b"HTTP/1.1 413")
    assert raw(client, head(client, **{"content-length": 500}) + b"{").startswith(b"HTTP/1.1 408")
    assert raw(client, chunked[:-2]).startswith(b"HTTP/1.1 408")
    assert raw(client, (chunked[:-2] + b"x-long: ").ljust(256 * 1024 + 1, b"x")).startswith(b"HTTP/1.1 431")
    assert server.calls == []
    assert code(client.call()) is None


def test_the_body_of_a_refused_request_cannot_hold_the_connection(tight):
    client = Client(tight.gateway.url("unused"))
    with connect(client) as connection:
        connection.sendall(head(client, **{"content-length": 500}))
        assert connection.recv(1000).startswith(b"HTTP/1.1 401")
        connection.sendall(b"{")
        assert b"HTTP/1.1" not in connection.makefile("rb").read()  # it is closed, with no second answer


def test_one_users_flood_leaves_room_for_another(tight, idp):
    server = tight.add()
    eager, other = (tight.gateway.client(server.name, token=token(idp, name)) for name in ("eager", "other"))
    running = [eager.start_call({"sleep": 600}) for _ in range(3)]
    eventually(lambda: len(server.calls) == 3)
    refused = eager.start_call()
    assert (refused.status, refused.headers["retry-after"]) == (429, "1")
    assert code(other.call()) is None
    for call in running:
        call.close()
    eventually(lambda: eager.start_call().status == 200)


def test_processes_are_bounded_and_reaped(tight, idp):
    server, many = tight.add(), token(idp, "many")

    def session():
        return tight.gateway.client(server.name, LEGACY, many)

    def running():
        return [psutil.pid_exists(start["pids"][0]) for start in server.starts[1:]]

    idle, busy = session(), session()
    streams = [busy.listen()]
    assert streams[0].status == 200
    streams.append(session().listen())
    assert (idle.start_call().status, streams[1].status) == (404, 200)
    assert Client(busy.url, LEGACY, many).initialize().status == 429
    streams[1].close()
    eventually(lambda: running() == [False, True, False])
    assert code(busy.call()) is None
    streams[0].close()


def test_the_gateways_own_limits_take_no_session_from_another_user(tmp_path, idp):
    auth = f'[serve.auth]\nissuer = "{idp.issuer}"\naudience = "urn:etdi"\n'
    site = Site(tmp_path, f"[serve]\nmax_processes = 2\nmax_sessions = 4\nmax_user_sessions = 2\n{auth}")
    with site.gateway as gateway:
        own, shared = site.add(), site.add({"shared": True})

        def session(name, server):
            return gateway.client(server.name, LEGACY, token(idp, name))

        def refusal(name, server):
            answer = Client(gateway.url(server.name), LEGACY, token(idp, name)).initialize()
            return answer.status, re.search(r"serve\.(\w+)", answer.next()["error"]["message"])[1]

        replaced, first = session("alice", own), session("bob", shared)
        assert refusal("carol", own) == (503, "max_processes")
        alice, second = session("alice", own), session("bob", shared)
        assert replaced.start_call().status == 404
        streams = [first.listen(), second.listen()]
        assert [stream.status for stream in streams] == [200, 200]
        assert refusal("bob", shared) == (429, "max_user_sessions")
        carol = session("carol", shared)
        assert refusal("dave", shared) == (503, "max_sessions")
        assert [code(client.call()) for client in (alice, first, second, carol)] == [None] * 4
        assert (len(own.starts), len(shared.starts)) == (3, 2)  # with each one's review
        assert send("DELETE", carol.url, carol.headers()).status == 200
        assert code(session("dave", shared).call()) is None


def test_a_session_whose_call_runs_on_is_the_last_to_give_way(start):
    site = start("[serve]\nmax_processes = 2\n")
    server = site.add()
    working = site.gateway.client(server.name, LEGACY)
    dropped = working.start_call({"ask": {"id": "q", "method": "roots/list"}})
    assert dropped.next()["id"] == "q"
    dropped.close()
    eventually(lambda: site.gateway.metric("etdi_open_requests") == 0)
    idle = site.gateway.client(server.name, LEGACY)
    site.gateway.client(server.name, LEGACY)
    assert [idle.start_call().status, working.start_call().status] == [404, 200]


def test_a_rate_allows_a_burst_and_recovers():
    quota = Quota(100, rate=4)
    for _ in range(4):
        quota.enter("a", 10.0)
        quota.leave("a")
    quota.sweep(10.0)
    with pytest.raises(Refusal, match="max_user_rate"):
        quota.enter("a", 10.0)
    quota.enter("b", 10.0)
    quota.enter("a", 10.25)


def test_the_bodies_of_one_client_are_bounded_together():
    quota = Quota(100, None)
    quota.enter("a", 0)
    quota.hold("a", limits.WAITING_BYTES)
    with pytest.raises(Refusal, match="too large together"):
        quota.hold("a", 1)


def test_a_host_that_stops_reading_loses_its_connection_and_not_the_gateway_its_memory():
    stream, line = Stream("1"), b"x" * limits.MIB
    stream.attach()
    for _ in range(100):
        stream.put(line)
    assert (stream.reader, stream.size) == (None, limits.MIB)
    stream.attach(after=0)
    assert [number for number, _ in stream.take()] == [100]
