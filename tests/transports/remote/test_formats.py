import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.core import masking
from etdi.core.errors import ConfigError, UsageError
from etdi.store.home import Home
from etdi.transports.remote.address import Address
from etdi.transports.remote.endpoint import RemoteServer
from etdi.transports.remote.events import Event, Events
from etdi.transports.remote.streamable import pause
from etdi.transports.target import Target
from etdi.wire import mirror

LINES = [b"\xef\xbb\xbfdata: a", b"data:b", b"id: 1", b"", b": note", b"event: e", b"retry: 250", b"data:  c", b""]


@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.lists(st.integers(0, 100)))
def test_events_do_not_depend_on_line_ends_or_on_where_a_stream_is_cut(end, cuts):
    stream, events = end.join([*LINES, b"id: 2", b"data: unfinished", b""]), Events()
    edges = sorted({0, *cuts, len(stream)})
    found = [event for a, b in zip(edges, [*edges[1:], None], strict=True) for event in events.feed(stream[a:b])]
    assert found == [Event(b"message", b"a\nb"), Event(b"e", b" c")]
    assert (events.last_id, events.retry) == (b"1", 0.25)


@given(st.text())
def test_no_argument_can_break_out_of_its_header(value):
    sent = mirror.headers("v", "tools/call", {"name": value, "arguments": {"a": {"b": value}}}, {"B": ("a", "b")})
    assert sent.keys() == {"mcp-protocol-version", "mcp-method", "mcp-name", "Mcp-Param-B"}
    assert all(text.isascii() and text.isprintable() and text == text.strip() for text in sent.values())


def test_an_annotation_counts_only_on_a_chain_of_properties():
    marked = {"type": "string", "x-mcp-header": "H"}
    nested = {"properties": {"a": {"properties": {"x-mcp-header": marked}, "default": marked}}}
    assert mirror.declared({"inputSchema": nested}) == {"H": ("a", "x-mcp-header")}
    for schema in (marked, {"items": nested}, {"anyOf": [nested]}, {"$defs": {"a": marked}}):
        assert mirror.declared({"inputSchema": schema}) is None


@pytest.mark.parametrize(
    "url", ["", "example.com/mcp", "ftp://a/", "https://", "https://a:x/", "https://a/ b", "http://["]
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(UsageError):
        Address.parse(url)


def test_a_hidden_secret_still_tells_two_urls_apart():
    first, second = (Address.parse(f"https://mcp.example/?Access_Token={n}&monkeys=2").shown for n in "12")
    assert first != second
    assert first == f"https://mcp.example/?Access_Token={masking.digest('1')}&monkeys={masking.digest('2')}"


def test_headers_cross_the_network_in_the_clear_only_if_the_user_says_so(world):
    target = Target(url="http://mcp.example/", env={"KEY": "dummy"}, headers_env={"X-Key": "KEY"})
    with pytest.raises(ConfigError, match="allow_http"):
        RemoteServer.of(Home(world.home), "demo", target)
    world.configure("[servers.demo.http]\nallow_http = true")
    assert RemoteServer.of(Home(world.home), "demo", target).headers == {"x-key": "dummy"}


def test_a_servers_retry_is_respected_beyond_etdis_own_longest_pause():
    events = Events()
    assert pause(events, failures=100) == 30
    list(events.feed(b"retry: 90000\n\n"))
    assert pause(events, failures=0) == 90
