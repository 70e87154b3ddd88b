"""Both middlewares over HTTP, where a signature's origin is a URL."""

import asyncio
import socket

import pytest
import uvicorn
from mcp import Client
from mcp.server import MCPServer

import etdi
from support.host import LEGACY, MODERN, code


async def yes(_review):
    return True


@pytest.mark.anyio
async def test_a_tool_signed_at_its_url_runs_only_from_there(world, monkeypatch):
    monkeypatch.setenv("ETDI_PASSPHRASE", "secret")
    world.configure('signatures = "required"')
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    server, calls, path = MCPServer("s"), [], world.folder / "manifest.json"
    server.add_tool(lambda: calls.append(1), name="echo")
    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error", timeout_graceful_shutdown=1))
    serving = asyncio.create_task(web.serve([listener]))

    def sign():
        world.etdi("key", "generate", "key")
        (world.folder / "public").write_text(world.etdi("key", "export", "key").stdout)
        world.etdi("trust", "add", "acme", "--key", "public")
        terms = "--provider", "acme", "--version", "1.0.0", "--origin", url
        world.etdi("sign", "--key", "key", *terms, "-o", path, "--url", url)
        etdi.Provider(path).install(server)
        world.etdi("verify", "--url", url)

    def through_a_gateway(name, address, era):
        host = world.host([*world.command, "run", name, "--url", address], era).greet()
        try:
            return code(host.call())
        finally:
            host.close()

    try:
        await asyncio.to_thread(sign)
        for era, mode in ((LEGACY, "legacy"), (MODERN, "auto")):
            guard = etdi.Guard("s", review=yes, origin=url, home=world.home)
            async with Client(url, middleware=[guard], mode=mode) as client:
                assert not (await client.call_tool("echo")).is_error
            assert await asyncio.to_thread(through_a_gateway, "s", url, era) is None
            assert await asyncio.to_thread(through_a_gateway, "copy", f"{url}?copy", era) == "ORIGIN_MISMATCH"
        assert len(calls) == 4
    finally:
        web.should_exit = True
        await serving
