"""Input past a limit is refused by name, under a cap on memory, and the connection goes on."""

import json
import resource
import subprocess
import time

import psutil
import pytest

from support import needs
from support.host import code, text
from support.world import eventually, tool


def capped(world, server):
    """A gateway that dies, and so fails the test, if it takes more than 1 GiB."""
    host = world.connect(server)
    gateway = psutil.Process(host.process.pid)
    needs.need(hasattr(gateway, "rlimit"), "Linux")
    gateway.rlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    return host


def test_a_line_without_end(world):
    host = capped(world, world.accepted())
    for _ in range(1200):
        host.process.stdin.write(b"x" * 2**20)
    host.write(b"")
    assert "64 MiB" in host.response(None)["error"]["message"]
    assert code(host.call()) is None


def test_a_request_of_millions_of_small_values(world):
    server = world.accepted()
    host = capped(world, server)
    items = b"{}," * (15 * 2**20)
    host.write(
        b'{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"echo","arguments":{"a":[%b{}]}}}' % items
    )
    assert ("4,000,000 parts" in host.response(9)["error"]["message"], server.calls) == (True, [])
    assert code(host.call()) is None


def test_a_host_that_floods_a_stalled_server(world):
    server = world.accepted()
    host = capped(world, server)
    psutil.Process(server.starts[-1]["pids"][0]).suspend()
    line = b'{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo","arguments":{"a":"%b"}}}'
    for number in range(10, 610):
        host.write(line % (number, b"x" * 2**20))
    assert "too many requests" in host.response(609)["error"]["message"]
    host.process.terminate()


def test_a_server_that_floods_a_host_that_does_not_read_is_made_to_wait(world):
    server = world.accepted()
    message = {"method": "notifications/message", "params": {"data": "x" * 60_000}}
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "echo", "arguments": {"flood": message}},
    }
    pipe = subprocess.PIPE
    with subprocess.Popen([*world.command, "run", "demo", "--", *server.command], stdin=pipe, stdout=pipe) as gateway:
        gateway.stdin.write(json.dumps(call).encode() + b"\n")
        gateway.stdin.flush()
        eventually(lambda: server.calls)
        flooder, written = psutil.Process(server.starts[-1]["pids"][0]), [-1, 0]
        needs.need(hasattr(flooder, "io_counters"), "Linux")
        while written[-1] != written[-2] or written[-1] < 2**20:
            time.sleep(0.3)
            written.append(flooder.io_counters().write_chars)
            assert written[-1] < 2**26
        gateway.terminate()


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        ({"tools": [{"name": str(number)} for number in range(20_001)]}, "20000 definitions"),
        ({"raw": {"tools/list": json.dumps({"tools": [], "nextCursor": "1", "pad": "x" * 2**22})}}, "64 MiB"),
        ({"tools": [tool(deep=json.loads("[" * 201 + "]" * 201))]}, "200"),
    ],
    ids=["items", "bytes", "nesting"],
)
def test_a_list_past_a_limit(world, script, limit):
    server = world.accepted()
    host = capped(world, server)
    server.set(**script)
    denied = host.call()
    assert (code(denied), limit in text(denied), server.calls) == ("GATEWAY_ERROR", True, [])
    server.set(tools=[tool()], raw={})
    assert code(host.call()) is None


def test_too_many_open_requests(world):
    server = world.accepted()
    host = capped(world, server)
    psutil.Process(server.starts[-1]["pids"][0]).suspend()
    last = [host.send("resources/read", {"uri": "a:b"}) for _ in range(10_001)][-1]
    assert "too many requests" in host.response(last)["error"]["message"]
    assert sum("error" in message for message in host.messages) == 1
    host.process.terminate()


def test_a_server_that_floods_before_its_first_list(world):
    server = world.accepted()
    note = {"method": "notifications/message", "params": {"data": "early"}}
    server.set(before={"initialize": [note] * 5000})
    host = capped(world, server)
    assert code(host.call()) is None
    assert host.transcript.count("early") == 1000
