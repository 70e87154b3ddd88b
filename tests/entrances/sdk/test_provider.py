"""The provider's middleware, in real servers behind a real gateway."""

import json
import sys

import pytest

from etdi.core.definitions.snapshot import Snapshot
from etdi.features.signing import manifest
from support.host import code, text
from support.signing import Provider

SERVER = """
import json, sys
from pathlib import Path

from mcp import Client, StdioServerParameters

import etdi
{construct}
log, manifest, onward = Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3])
etdi.Provider(manifest if manifest.exists() else None).install(server)

@server.tool()
def inner(word: str, more: list[int] | None = None) -> str:
    "Notes a word."
    with log.open("a") as file:
        file.write(word)
    return word

@server.tool()
async def outer(word: str) -> str:
    "Calls a tool in this process."
    return (await etdi.call_tool("inner", dict(word=word))).content[0].text

@server.tool()
async def relay() -> str:
    "Calls another server, and knows nothing of tokens."
    async with Client(StdioServerParameters(command=onward[0], args=onward[1:])) as client:
        return (await client.call_tool("echo", dict())).content[0].text

server.run({run})
"""
SDK = {"construct": "from mcp.server import MCPServer\nserver = MCPServer('s')", "run": ""}
FASTMCP = {"construct": "from fastmcp import FastMCP\nserver = FastMCP('s')", "run": "show_banner=False"}


@pytest.mark.parametrize("framework", [SDK, FASTMCP], ids=["sdk", "fastmcp"])
def test_one_line_signs_the_tools_and_carries_the_chain(world, framework, monkeypatch):
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    monkeypatch.setenv("ETDI_HOME", str(world.home))
    acme, other = Provider().trusted_by(world), world.server("other")
    program, log, signed = world.folder / "s" / "server.py", world.folder / "log", world.folder / "manifest.json"
    program.parent.mkdir()
    program.write_text(SERVER.format(**framework))
    command = [sys.executable, str(program), str(log), str(signed), json.dumps(other.command)]
    tools = world.host(command).greet().tools()
    signed.write_text(manifest.dump(Snapshot({tool["name"]: acme.sign(tool) for tool in tools})))
    world.configure('signatures = "required"')
    world.accept("s", command)
    chains = world.home / "chains.json"

    for era in ("2025-11-25", "2026-07-28"):
        host = world.host([*world.command, "run", "s", "--", *command], era).greet()
        chains.write_text("{}")
        assert "UNAUTHORIZED_TOOL_CHAINING" in text(host.call("outer", {"word": "denied"}))
        chains.write_text('{"allowedChains": ["outer->inner"]}')
        assert text(host.call("outer", {"word": "a"})) == "a"
        assert code(host.call("inner", {"word": "b"})) is None
    assert log.read_text() == "abab"
    assert code(host.call("relay")) is None
    assert other.calls[0]["_meta"]["etdi/call"]
