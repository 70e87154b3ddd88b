"""A URL's path and query reach the server, and nothing else."""

import asyncio
import json
import subprocess

import pytest

from etdi.core import jsontext, masking
from etdi.core.errors import ServerError
from etdi.store.home import Home
from etdi.transports.remote.client import Client
from etdi.transports.remote.endpoint import RemoteServer
from etdi.transports.target import Target
from support.host import LEGACY, code

SECRET = "hunter2Dummy"


def test_a_secret_in_a_url_is_sent_but_not_kept_and_another_is_not_contacted(world, remote):
    front, paths = remote(), set()
    front.intercept = lambda exchange: paths.add(exchange.path)
    path = f"/{SECRET}/mcp?code={SECRET}"
    url = front.origin + path
    assert code(front.accepted(url=url).call()) is None
    world.etdi("lock")
    assert code(front.connect(url=f"{url}2").call()) == "BASELINE_DRIFT"
    assert "its URL has changed" in world.etdi("check", "demo", "--url", f"{url}2", status=1).stdout
    assert paths == {path}
    (change,) = world.changes()
    assert change["new"] == f"{front.origin}/{masking.digest(SECRET)}/mcp?code={masking.digest(SECRET + '2')}"
    files = [world.folder / "etdi.lock", *world.home.glob("etdi.db*")]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []


def test_the_hint_to_sign_in_holds_no_secret_and_the_url_is_found_in_the_hosts_file(world, remote):
    front = remote()
    front.intercept = lambda exchange: exchange.reply(401)
    url = f"{front.origin}/{SECRET}/mcp"
    host = front.connect(greet=False, url=url, stderr=subprocess.PIPE)
    host.request("initialize", {"protocolVersion": LEGACY, "capabilities": {}})
    assert host.process.stderr.readline().decode().rstrip().endswith(" login demo")
    assert "give it with --url" in world.etdi("logout", "demo", status=2).stderr
    (world.folder / "host.json").write_text(json.dumps({"mcpServers": {"demo": {"url": url}}}))
    world.etdi("protect", "host.json", "--yes")
    assert "Nobody was signed in" in world.etdi("logout", "demo").stdout


async def fetch(endpoint):
    client = Client(endpoint)
    try:
        await client.request("GET", client.url, {})
    finally:
        await client.close()


def test_a_redirect_to_another_origin_is_reported_without_its_path(world, remote):
    front, other = remote(), remote()
    front.intercept = lambda exchange: exchange.reply(307, location=other.origin + exchange.path)
    with pytest.raises(ServerError, match="another origin") as refusal:
        asyncio.run(fetch(RemoteServer.of(Home(world.home), "demo", Target(url=f"{front.origin}/{SECRET}"))))
    assert refusal.value.quoted == f"{other.origin}/***"


def test_a_sign_in_stays_in_the_folder_that_the_first_release_gave_it(world):
    endpoint = RemoteServer.of(Home(world.home), "demo", Target(url=f"https://h/acme/mcp?team=a&api_key={SECRET}"))
    named_after = ["demo", f"https://h/acme/mcp?team=a&api_key={masking.digest(SECRET)}"]
    assert endpoint.sign_in_folder.name == jsontext.digest(named_after)[:32]
