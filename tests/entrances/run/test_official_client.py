"""The official Python client reaches real servers through etdi."""

import sys

import pytest
from mcp import Client, StdioServerParameters

from support import needs

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("mode", ["legacy", "auto"])]


def node(package, *arguments):
    return ["node", str(needs.npm_package(package) / "dist" / "index.js"), *map(str, arguments)]


def client(world, command, mode):
    program, *arguments = [*world.command, "run", "real", "--", *command]
    return Client(StdioServerParameters(command=program, args=arguments), mode=mode)


def code(result):
    return (result.meta or {}).get("etdi/decision", {}).get("code")


async def review_and_call(world, command, mode, tool, arguments):
    async with client(world, command, mode) as session:
        assert (await session.list_tools()).tools == []
        assert code(await session.call_tool(tool, arguments)) == "BASELINE_MISSING"
        world.accept("real")
        assert tool in [listed.name for listed in (await session.list_tools()).tools]
        result = await session.call_tool(tool, arguments)
        assert not result.is_error
        return result.content[0].text, session.protocol_version


async def test_time(world, mode):
    world.configure("pin = false")
    command, arguments = [sys.executable, "-m", "mcp_server_time", "--local-timezone"], {"timezone": "Asia/Tokyo"}
    said, version = await review_and_call(world, [*command, "UTC"], mode, "get_current_time", arguments)
    assert ("+09:00" in said, version == "2026-07-28") == (True, mode == "auto")
    async with client(world, [*command, "Europe/Oslo"], mode) as session:  # the zone is in its descriptions
        assert code(await session.call_tool("get_current_time", arguments)) == "BASELINE_DRIFT"


@pytest.mark.parametrize(("pin", "denial"), [("false", "BASELINE_DRIFT"), ("true", "CODE_CHANGED")])
async def test_filesystem_and_its_upgrade(world, mode, tmp_path, pin, denial):
    world.configure(f"pin = {pin}")
    (folder := tmp_path / "files").mkdir()
    old, new = node("server-filesystem-old", folder), node("@modelcontextprotocol/server-filesystem", folder)
    await review_and_call(world, old, mode, "write_file", {"path": str(folder / "before"), "content": "a"})
    async with client(world, new, mode) as session:
        assert code(await session.call_tool("write_file", {"path": str(folder / "after"), "content": "a"})) == denial
    assert [path.name for path in folder.iterdir()] == ["before"]


async def test_everything(world, mode):
    command = node("@modelcontextprotocol/server-everything")
    assert "hello" in (await review_and_call(world, command, mode, "echo", {"message": "hello"}))[0]
    seen = []
    direct = Client(StdioServerParameters(command=command[0], args=command[1:]), mode=mode)
    for way in (direct, client(world, command, mode)):
        async with way as session:
            prompts, resources = await session.list_prompts(), await session.list_resources()
            prompt, resource = (
                await session.get_prompt(prompts.prompts[0].name),
                await session.read_resource(resources.resources[0].uri),
            )
            seen.append([session.instructions, await session.list_tools(), prompts, resources, prompt, resource])
    assert seen[1] == seen[0]
    assert world.states() == {"real": "accepted"}
