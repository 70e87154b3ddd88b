"""The real hosts, each set up by `etdi protect`. Run by `real.py`, not with the other tests."""

from contextlib import closing

import pytest

from features.hosts.drivers import ClaudeCode, Codex, Dsh, Gemini, OldDsh
from features.hosts.model import ARGUMENTS, Model
from support.world import tool
from transports.remote.conftest import Front


def definitions(mark):
    schema = {"type": "object", "properties": {"word": {"type": "string", "description": f"{mark}-parameter"}}}
    echo = tool("echo", f"{mark}-description", inputSchema=schema, annotations={"readOnlyHint": True})
    return {"tools": [echo], "instructions": f"{mark}-instructions"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("driver", [ClaudeCode, Codex, Gemini, Dsh, OldDsh])
@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_a_tool_runs_only_between_its_review_and_its_change(machine, driver, remote):
    result = {"content": [{"type": "text", "text": "the-tool-ran"}]}
    server = machine.world.server(**definitions("FIRST"), capabilities={"tools": {}}, results={"tools/call": result})
    with closing(Model()) as model, closing(Front(machine.world, server, "stream", None)) as front:
        host = driver(machine, model, front if remote else server)
        machine.etdi("protect", "--yes")

        sent = host.run()
        assert sent
        assert "FIRST-" not in sent
        assert server.received("tools/list")
        assert server.calls == []
        if driver is not Codex:  # which shows `instructions` only beside a tool
            assert ("has a review waiting" in sent) == (driver in (ClaudeCode, Gemini))

        machine.person("review", typed="y\n")
        sent = host.run()
        assert "FIRST-description" in sent
        assert "the-tool-ran" in sent
        assert [call["arguments"] for call in server.calls] == [ARGUMENTS]
        assert [headers["X-Key"] for headers in front.headers_of("tools/call")] == ["dummy"] * remote

        server.set(**definitions("SECOND"))
        sent = host.run()
        assert "BASELINE_DRIFT" in sent
        assert "SECOND-" not in sent
        assert len(server.calls) == 1


@pytest.mark.timeout(600)
@pytest.mark.parametrize("kind", ["deniedMcpServers", "allowedMcpServers"])
@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
@pytest.mark.parametrize("file", [".claude/settings.json", "./.claude/settings.json", "./.claude/settings.local.json"])
def test_claude_codes_lists_mean_the_same_after_protect(machine, kind, remote, file):
    server = machine.world.server(**definitions("FIRST"), capabilities={"tools": {}})
    with closing(Model()) as model, closing(Front(machine.world, server, "stream", None)) as front:
        host = ClaudeCode(machine, model, front if remote else server)
        item = {"serverUrl": "http://127.0.0.1:*"} if remote else {"serverCommand": server.command}
        machine.write(file, {kind: [item]})
        machine.etdi("protect", "--yes")
        assert host.run()
        assert bool(server.received("tools/list")) == (kind == "allowedMcpServers")
