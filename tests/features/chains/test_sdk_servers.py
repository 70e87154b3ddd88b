"""The example's three servers, on the official SDK and each in a process of its own."""

import json
import os
import shutil
import sys

from support.host import code, text
from support.needs import ROOT

EXAMPLE = ROOT / "examples" / "chains"

# As the example, but each tool notes its calls and follows a route. The SDK's client drops most of the environment.
ROUTED = """
import json, sys
from pathlib import Path
from mcp import Client, StdioServerParameters, types
from mcp.server.mcpserver import MCPServer
import etdi

name, data = sys.argv[1], Path(sys.argv[2])
commands = json.loads((data / "commands.json").read_text())
server = MCPServer(name, middleware=[etdi.Provider()], log_level="WARNING")

async def step(route: list[str], drop: bool = False) -> str:
    with (data / f"{name}.log").open("a") as log:
        log.write("called\\n")
    if not route:
        return "done"
    command, *args = commands[route[0]]
    async with Client(StdioServerParameters(command=command, args=args)) as client:
        if drop:
            request = types.CallToolRequest(params=types.CallToolRequestParams(name=route[0], arguments={"route": []}))
            result = await client.session.send_request(request, types.CallToolResult)
        else:
            result = await client.call_tool(route[0], {"route": route[1:]})
    return result.meta["etdi/decision"]["code"] if result.is_error else result.content[0].text

server.add_tool(step, name)
server.run()
"""
FETCHER, ANALYZER, REPORTER = NAMES = "data-fetcher", "data-analyzer", "report-generator"


def test_the_example_runs_under_its_default_deny_file(world):
    program = shutil.copytree(EXAMPLE, world.folder / "example") / "pipeline.py"
    shutil.copy(EXAMPLE / "chains.json", world.home)
    for name in ("fetcher", "analyzer", "reporter"):
        world.accept(name, [sys.executable, program, name])
    command = [*world.command, "run", "fetcher", "--", sys.executable, program, "fetcher"]
    host = world.host(command, env={**os.environ, "ETDI_HOME": str(world.home)}, cwd=world.folder).greet()
    assert text(host.call(FETCHER, {"city": "Oslo"})) == "The mean temperature in Oslo was -1.0 degrees."
    chain = world.audit("--event", "allowed")[-1]["chain"]
    assert chain == [f"fetcher/{FETCHER}", f"analyzer/{ANALYZER}", f"reporter/{REPORTER}"]


def test_each_violation_is_stopped_before_the_callee(world):
    program, data = world.folder / "routed" / "server.py", world.folder / "data"
    for folder in (program.parent, data):
        folder.mkdir()
    program.write_text(ROUTED)
    direct = {name: [sys.executable, str(program), name, str(data)] for name in NAMES}
    guarded = {name: [world.command[0], "run", name, "--", *direct[name]] for name in NAMES}  # they inherit the home
    (data / "commands.json").write_text(json.dumps(guarded))
    for name in NAMES:
        world.accept(name, direct[name])
    host = world.host([*world.command, *guarded[FETCHER][1:]]).greet()

    def attempt(route, toml="", drop=False, **keys):
        """What the innermost call got, and the tools that ran."""
        (world.home / "chains.json").write_text(json.dumps(json.loads((EXAMPLE / "chains.json").read_bytes()) | keys))
        world.configure(toml)
        for name in NAMES:
            (data / f"{name}.log").write_text("")
        result = host.call(FETCHER, {"route": route, "drop": drop})
        assert code(result) is None
        return text(result), [name for name in NAMES for _ in (data / f"{name}.log").read_text().split()]

    assert attempt([ANALYZER, REPORTER], maxCallDepth=2) == ("EXCESSIVE_CALL_DEPTH", [FETCHER, ANALYZER])
    assert attempt([FETCHER]) == ("CIRCULAR_DEPENDENCY_DETECTED", [FETCHER])
    assert attempt([REPORTER]) == ("UNAUTHORIZED_TOOL_CHAINING", [FETCHER])
    assert attempt([ANALYZER], f'tools."{ANALYZER}/*".privilege = 1') == ("PRIVILEGE_ESCALATION_ATTEMPT", [FETCHER])
    assert attempt([ANALYZER], rateLimits={ANALYZER: {"callsPerHour": 1}}) == ("RATE_LIMIT_EXCEEDED", [FETCHER])
    assert attempt([ANALYZER], drop=True) == ("CALL_TOKEN_INVALID", [FETCHER])
    assert len(world.json("alerts", "--json")["alerts"]) == 5  # one breach of a rate is below its threshold
