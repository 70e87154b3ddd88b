"""`etdi publish`, and the access token that it and the middleware attach."""

import json
import time

import pytest
from mcp import Client
from mcp.server import MCPServer

import etdi
from etdi.core.definitions.snapshot import Snapshot
from etdi.features.signing import manifest
from support.host import code
from support.identity import IdentityProvider
from support.signing import Provider
from support.world import ETDI, eventually

AUDIENCE = "https://gateway.example"


@pytest.fixture
def publish(world):
    signed = Provider().trusted_by(world).sign(permissions=["read"], sub="acme")
    path = world.folder / "manifest.json"
    path.write_bytes(b"\xef\xbb\xbf" + manifest.dump(Snapshot({"echo": signed})).encode())
    return [ETDI, "publish", str(path)]


def test_only_a_list_of_tools_is_changed_and_the_servers_status_is_kept(world, publish, era):
    host = world.host([*publish, "--", *world.server().command], era).greet()
    assert "etdi/signature" in host.tools()[0]["_meta"]
    raw = '{"tools": [{"name":"echo"}],  "n": 1.50}'
    host.call(arguments={"raw": raw})
    assert raw.encode() in host.line
    host.start_call(arguments={"exit": 3})
    assert host.process.wait(60) == 3


def test_a_log_line_in_json_does_not_take_the_place_of_a_list(world, publish):
    logs = [json.dumps({"level": "info", "id": number, "error": "none"}) for number in range(2)]
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    server = world.server(before={"tools/list": logs})
    *passed, listed = world.etdi(*publish[1:], "--", *server.command, input=f"{request}\n").stdout.splitlines()
    assert passed == logs
    assert "etdi/signature" in json.loads(listed)["result"]["tools"][0]["_meta"]


def test_a_bad_manifest_or_command_is_named(world, publish):
    (world.folder / "other.json").write_text('{"tools": []}')
    assert "not a manifest" in world.etdi("publish", "other.json", "--", "true", status=2).stderr
    assert "could not be started" in world.etdi(*publish[1:], "--", "no-such-program", status=1).stderr
    assert "ETDI_CLIENT_SECRET" in world.etdi(*publish[1:], "--client-id", "a", "--", "true", status=2).stderr
    with pytest.raises(etdi.EtdiError, match="HTTPS"):
        etdi.Credentials("http://idp.example/token", "a", "secret")
    with pytest.raises(etdi.EtdiError, match="`etdi sign` writes it"):
        etdi.Provider(world.folder / "missing.json")


@pytest.mark.anyio
async def test_a_token_is_fetched_attached_and_renewed(world, publish, monkeypatch):
    with IdentityProvider(world.folder) as idp:
        secret, endpoint = idp.client("acme"), idp.metadata["token_endpoint"]
        monkeypatch.setenv("ETDI_CLIENT_SECRET", secret)
        world.configure(f'[servers.demo.token]\nissuer = "{idp.issuer}"\naudience = "{AUDIENCE}"')
        server = world.server()
        flags = "--token-url", endpoint, "--client-id", "acme", "--scope", "read", "--audience", AUDIENCE
        server.command = [*publish, *flags, "--", *server.command]
        world.accept("demo", server.command)
        assert code(world.connect(server).call()) is None

        credentials = etdi.Credentials(endpoint, "acme", secret, ["read"], AUDIENCE)
        own = MCPServer("s", middleware=[etdi.Provider(credentials=credentials)])
        own.add_tool(lambda: 1, name="one")
        assert secret not in repr(credentials)

        async def token_after(seconds):
            monkeypatch.setattr(time, "time", lambda: now + seconds)
            async with Client(own) as client:
                return ((await client.list_tools()).tools[0].meta or {}).get("etdi/token")

        now = time.time()
        first, same, renewed = [await token_after(seconds) for seconds in (0, 299, 301)]
        assert first == same != renewed

        idp.set(lifetime=2)
        host = world.host(server.command).greet()
        short = host.tools()[0]["_meta"]["etdi/token"]
        eventually(lambda: host.tools()[0]["_meta"].get("etdi/token", short) != short)
    assert [await token_after(seconds) for seconds in (700, 902)] == [renewed, None]  # the provider is down
