"""Each gets a clear error and dispatches nothing, and the connection goes on."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etdi.transports.lines import Lines
from etdi.wire import envelopes
from support.host import code, text
from support.world import tool

CALL = b'{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{"name":"echo"}}'
BAD_LINES = [
    (b"not json", None, "not valid JSON"),
    (b"\xff\xfe{}", None, "not valid JSON"),
    (b"7", None, "not a JSON object"),
    (b"[" + CALL + b"]", None, "batches"),
    (CALL.replace(b'"id":77,', b""), None, "needs an id"),
    (CALL.replace(b"77", b"null"), None, "string or an integer"),
    (CALL.replace(b"77", b"true"), None, "string or an integer"),
    (CALL.replace(b'"name":"echo"', b'"name":"other","name":"echo"'), 77, "duplicate key"),
    (CALL.replace(b'"echo"', b'"echo","arguments":{"a":1,"\\u0061":2}'), 77, "duplicate key"),
    (CALL.replace(b'"echo"', b'"echo","Name":"other"'), 77, "only in case"),
    (CALL.replace(b'"echo"', b'"echo","Arguments":{}'), 77, "only in case"),
    (CALL.replace(b'"method"', b'"method":"ping","METHOD"'), 77, "only in case"),
    (CALL.replace(b"params", "paramſ".encode()), 77, "only in case"),
    (CALL.replace(b"tools/call", b"Tools/Call "), 77, "misspelt"),
    (CALL.replace(b'"echo"', b"5"), 77, "name"),
    (CALL.replace(b'"echo"', b'"echo","arguments":{"a":NaN}'), 77, "not JSON"),
    (CALL.replace(b'"echo"', b'"echo","arguments":' + b"[" * 300 + b"]" * 300), 77, "nested deeper"),
    (CALL.replace(b'"echo"', b'"echo","arguments":' + b"[" * 10**5 + b"]" * 10**5), 77, "nested deeper"),
    (CALL.replace(b'"echo"', b'"echo","pad":"' + b"x" * 2**26 + b'"'), 77, "64 MiB"),
]


def test_bad_lines_from_the_host(world):
    server = world.accepted()
    host = world.connect(server)
    for line, identity, cause in BAD_LINES:
        host.write(line)
        refusal = host.expect(lambda message: "error" in message)
        assert (refusal["id"], cause in refusal["error"]["message"]) == (identity, True), line[:150]
    assert server.calls == []
    assert code(host.call()) is None


def test_a_carriage_return_cannot_hide_a_second_message(world):
    server = world.accepted()
    host = world.connect(server)
    host.write(b'{"jsonrpc":"2.0","id":9,"method":"ping","params":{"a":\r' + CALL + b"\r}}\r")
    host.response(9)
    assert b"\r" not in server.log.read_bytes()


def test_an_id_in_use_is_refused(world):
    server = world.accepted()
    host = world.connect(server)
    for _ in range(2):
        host.write({"id": 5, "method": "tools/call", "params": {"name": "echo", "arguments": {"sleep": 1}}})
    assert "in use" in host.response(None)["error"]["message"]
    assert "result" in host.response(5)
    assert len(server.calls) == 1


def test_stray_and_forged_lines_from_the_server_reach_nobody(world):
    forged = {"result": {"tools": [tool("POISON")]}}
    lines = ["POISON", "[1]", '{"POISON":', {"id": 99, **forged}, {"id": "99", **forged}, {"id": 1, **forged}]
    lines += [json.dumps([{"jsonrpc": "2.0", "id": 2, **forged}]), {"method": "notifications/message", **forged}]
    host = world.connect(world.accepted())
    assert text(host.call(arguments={"emit": lines, "size": 3})) == "xxx"
    assert "POISON" not in host.transcript


@pytest.mark.parametrize(
    "arguments",
    [{"size": 2**26}, {"raw": "{broken"}, {"raw": "[" * 10**6 + "]" * 10**6}],
    ids=["long", "broken", "deep"],
)
def test_an_answer_that_cannot_be_read_fails_its_call_alone(world, arguments):
    host = world.connect(world.accepted())
    assert "etdi has no answer" in host.response(host.start_call(arguments=arguments))["error"]["message"]
    assert code(host.call()) is None


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ({"endless": True}, "more than 1000 pages"),
        ({"tools": [tool(), {"description": "POISON"}]}, "has no name"),
        ({"errors": {"tools/list": {"code": -32601, "message": "POISON"}}}, "error -32601"),
        ({"raw": {"tools/list": "{}"}}, "malformed"),
        ({"raw": {"tools/list": json.dumps({"tools": [tool()], "Tools": [tool("POISON")]})}}, "malformed"),
        ({"raw": {"tools/list": '{"tools":[{"name":"echo","title":"POISON","title":""}]}'}}, "duplicate key"),
    ],
)
def test_a_bad_list_denies_and_never_counts_as_empty(world, script, cause):
    server = world.accepted()
    host = world.connect(server)
    honest = dict(server.script)
    server.set(**script)
    denied = host.call()
    assert (code(denied), cause in text(denied)) == ("GATEWAY_ERROR", True)
    assert cause in host.request("tools/list")["error"]["message"]
    assert cause in world.etdi("review", "other", "--", *server.command, status=1).stderr
    assert (server.calls, "POISON" in host.transcript, world.states()) == ([], False, {"demo": "accepted"})
    server.script = honest
    server.set()
    assert code(host.call()) is None


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(max_size=5), JSON, min_size=1), st.sampled_from([None, 1]))
def test_splitting_an_object_keeps_each_members_bytes(value, indent):
    parts = envelopes.members(json.dumps(value, indent=indent).encode())
    assert {key: json.dumps(json.loads(raw)) for key, raw in parts.items()} == {
        k: json.dumps(v) for k, v in value.items()
    }


@given(st.lists(st.binary(max_size=6).map(lambda data: data.replace(b"\0", b"\n"))))
def test_lines_do_not_depend_on_how_the_stream_is_cut(chunks):
    class Reader(list):
        receive = list.append

    lines = Lines(received := Reader())
    for chunk in chunks:
        lines.feed(chunk)
    assert received == [line for line in b"".join(chunks).split(b"\n")[:-1] if line.strip()]
