"""The official conformance suite's client scenarios, for etdi's side towards a server.

The suite starts a command for each scenario. Importing the SDK that often would take minutes, so the command only
passes its scenario to this process, which plays the host and the user over the real link and the real sign-in.
"""

import asyncio
import json
import os
import re
import sys
import webbrowser
from contextlib import closing

import httpx2
import pytest

from etdi.core.errors import ServerError
from etdi.store.home import Home
from etdi.transports.remote.endpoint import RemoteServer
from etdi.transports.remote.link import RemoteLink
from etdi.transports.remote.sign_in import SignIn
from etdi.transports.target import Target
from etdi.wire import messages
from etdi.wire.effects import ToServer
from etdi.wire.server import ServerSide
from support.host import MODERN
from support.needs import npm_package, program

OURS = re.compile(r"auth/|http-|initialize|tools_call|sse-retry")  # the others are about what a host does
CLIENT = {"name": "etdi", "version": "1"}
MESSENGER = """
import json, os, socket, sys
scenario = {key.removeprefix("MCP_CONFORMANCE_"): value for key, value in os.environ.items() if "CONFORMANCE" in key}
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    test.sendall(json.dumps({**scenario, "URL": sys.argv[2]}).encode() + b"\\n")
    sys.exit(test.recv(1) != b"0")
"""
# The suite's servers would listen on every interface.
LOOPBACK = """
import { Server } from "node:net";
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return bind.call(this, "127.0.0.1", port, 4, ...rest);
};
"""


def configuration(scenario, context):
    if scenario == "auth/basic-cimd":
        return 'client_metadata_url = "https://conformance-test.local/client-metadata.json"'  # only ever a name
    if scenario == "auth/pre-registration":
        return f'issuer = "{context["issuer"]}"\nclient_id = "{context["client_id"]}"\nclient_secret_env = "SECRET"'
    return ""


class Upstream:
    """The relay's side towards a server, joined to a link. It is the link's receiver."""

    def __init__(self, link):
        self._link = link
        self.server = ServerSide(self._carry_out, on_message=lambda _message: None)
        self.receive, self.overlong = self.server.receive, self.server.receive_overlong
        self.lost, self.closed = self.server.lose, self.server.end

    def hung_up(self, request):
        """The link fetches the rest by itself."""

    def _carry_out(self, effect):
        if isinstance(effect, ToServer):
            self._link.send(effect.line)

    async def ask(self, method, params):
        reply = asyncio.get_running_loop().create_future()
        self.server.ask(method, params, reply.set_result)
        return await reply


async def converse(home, target, version, calls):
    link = RemoteLink(RemoteServer.of(home, "demo", target))
    upstream = Upstream(link)
    meta = {messages.VERSION: version, messages.CAPABILITIES: {}, messages.CLIENT_INFO: CLIENT}

    async def ask(method, **params):
        reply = await upstream.ask(method, params | ({"_meta": meta} if version == MODERN else {}))
        if reply.lost:
            raise ServerError(reply.body.decode())
        return json.loads(reply.body)

    await link.open(upstream)
    try:
        if version == MODERN:
            hello = await ask("server/discover")
        else:
            hello = await ask("initialize", protocolVersion=version, capabilities={}, clientInfo=CLIENT)
            upstream.server.send(messages.encode({"method": "notifications/initialized"}))
        tools = (await ask("tools/list")).get("tools", [])
        for call in calls or [{"name": tool["name"], "arguments": {"a": 1, "b": 2}} for tool in tools]:
            await ask("tools/call", **call)
        for listed, method, key in [("prompts", "prompts/get", "name"), ("resources", "resources/read", "uri")]:
            if listed in hello.get("capabilities", {}):
                for item in (await ask(f"{listed}/list")).get(listed, []):
                    await ask(method, **{key: item[key]})
    finally:
        await link.close(1)


async def play(folder, given):
    """A user who signs in whenever etdi asks, up to three times."""
    context = json.loads(given.get("CONTEXT", "{}"))
    folder.mkdir()
    (folder / "etdi.toml").write_text(
        f"confirm = 'none'\n[servers.demo.http.oauth]\n{configuration(given['SCENARIO'], context)}"
    )
    target = Target(url=given["URL"], env={"SECRET": context.get("client_secret", "")})
    with closing(Home(folder)) as home:
        for sign_ins in range(4):
            try:
                return await converse(home, target, given["PROTOCOL_VERSION"], context.get("toolCalls"))
            except ServerError as error:
                if "Ask the user to sign in" not in str(error) or sign_ins == 3:
                    raise
            await SignIn(RemoteServer.of(home, "demo", target)).login()
    return None


@pytest.mark.anyio
@pytest.mark.parametrize(("version", "auth_scenarios"), [("2025-11-25", 14), (MODERN, 25)])
async def test_the_required_client_scenarios_pass(tmp_path, monkeypatch, version, auth_scenarios):
    suite = npm_package("@modelcontextprotocol/conformance")
    required = (suite / "requirements" / f"{version}.yaml").read_text().split("\nclient:")[1].split("\nnot_scored")[0]
    wanted = set(filter(OURS.match, re.findall(r"- (\S+)", required)))
    assert sum(name.startswith("auth/") for name in wanted) == auth_scenarios
    browser = httpx2.Client(follow_redirects=True, trust_env=False, verify=False)
    monkeypatch.setattr(webbrowser, "open", browser.get)

    async def take(reader, writer):
        given = json.loads(await reader.readline())
        with closing(writer):
            try:
                if given["SCENARIO"] in wanted:
                    await play(tmp_path / os.urandom(8).hex(), given)
                    writer.write(b"0")
            except ServerError as error:  # many scenarios are passed by refusing
                print(given["SCENARIO"], error, error.quoted)

    (tmp_path / "messenger.py").write_text(MESSENGER)
    (tmp_path / "loopback.mjs").write_text(LOOPBACK)
    async with await asyncio.start_server(take, "127.0.0.1", 0) as server:
        command = f"{sys.executable} -S messenger.py {server.sockets[0].getsockname()[1]}"
        options = ["client", "--command", command, "--requirements", version, "--timeout", "120000", "-o", "out"]
        node = [program("node"), "--import", "./loopback.mjs", suite / "dist" / "index.js"]
        await (await asyncio.create_subprocess_exec(*node, *options, cwd=tmp_path)).wait()

    results = {}
    for path in (tmp_path / "out").rglob("checks.json"):
        name = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", path.parent.relative_to(tmp_path / "out").as_posix())
        if name in wanted:
            results[name] = [check for check in json.loads(path.read_text()) if check["status"] != "INFO"]
    assert {name for name, checks in results.items() if any(c["status"] == "SUCCESS" for c in checks)} == wanted
    bad = [(name, c["id"]) for name, checks in results.items() for c in checks if c["status"] in ("FAILURE", "WARNING")]
    assert bad == []
