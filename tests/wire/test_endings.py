import signal
import subprocess

import psutil
import pytest

from support.host import code
from support.world import eventually


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("leave", ["close", "terminate"])
def test_the_whole_process_tree_ends_when_the_host_leaves(world, leave):
    world.configure("exit_seconds = 0.2")
    server = world.accepted()
    server.set(stubborn=True)
    host = world.connect(server)
    if leave == "terminate":
        host.process.terminate()
        host.process.wait()
    assert host.close() == 0
    pids = server.starts[-1]["pids"]
    assert len(pids) == 3
    eventually(lambda: all(map(gone, pids)))


def test_the_servers_process_group_ends_when_the_gateway_is_killed(world):
    server = world.accepted()
    server.set(stubborn=True)
    world.connect(server).process.send_signal(signal.SIGKILL)
    *group, detached = server.starts[-1]["pids"]
    psutil.Process(detached).kill()
    eventually(lambda: all(map(gone, group)))


def test_when_the_server_dies_waiting_calls_get_an_error_and_none_is_sent_twice(world, era):
    server = world.accepted()
    host = world.connect(server, era, stderr=subprocess.PIPE)
    calls = [host.start_call(arguments={"sleep": 30}), host.start_call(arguments={"exit": 3})]
    assert all("the server" in host.response(call)["error"]["message"] for call in calls)
    assert host.process.wait() == 1
    assert b"exited with status 3" in host.process.stderr.read()
    assert len(server.calls) == 2
    assert [record["outcome"] for record in world.audit("--event", "error")] == ["lost", "lost"]


def test_a_command_that_does_not_exist_is_named(world):
    host = world.host([*world.command, "run", "demo", "--", "no-such-program"], stderr=subprocess.PIPE)
    assert host.process.wait() != 0
    assert b"no-such-program" in host.process.stderr.read()


def test_a_call_cancelled_before_dispatch_is_never_sent(world):
    server = world.accepted()
    host = world.connect(server)
    server.set(silent=["tools/list"])
    lists = len(server.received("tools/list"))
    call = host.start_call(arguments={"which": "cancelled"})
    eventually(lambda: len(server.received("tools/list")) > lists)
    host.write({"method": "notifications/cancelled", "params": {"requestId": call}})
    host.request("ping")
    server.set(silent=[])
    assert code(host.call(arguments={"which": "next"})) is None
    assert [call["arguments"] for call in server.calls] == [{"which": "next"}]
