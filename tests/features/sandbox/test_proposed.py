"""Real servers at work with exactly the permissions that `etdi sandbox` proposes for them."""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tomllib

import pytest

from support import needs
from support.host import text

UNUSED = ("node_modules", ".map", ".ts", ".cts", ".mts")


@pytest.fixture
def propose(world, user, web, srt, monkeypatch):
    """Confines a server as proposed, and accepts it. Returns its permissions."""
    needs.program("bwrap"), needs.program("strace")
    monkeypatch.setenv("http_proxy", f"http://{web.address}")  # `srt` has removed it
    monkeypatch.setenv("https_proxy", f"http://{web.address}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def propose(command):
        world.etdi("sandbox", "demo", "--yes", "--", *command)
        world.accept("demo", command)
        granted = tomllib.loads((world.home / "etdi.toml").read_text())["servers"]["demo"].get("permissions", [])
        return [each for each in granted if not each.startswith("fs:read:/opt/")]  # some machines keep libraries there

    return propose


def connect(world, command):
    return world.host([*world.command, "run", "demo", "--", *command], cwd=world.folder).greet()


def mirror(registry, name):
    """Publish an installed package, and all that it depends on, as they are."""
    waiting, seen = [needs.npm_package(name)], set()
    while waiting:
        seen.add(folder := waiting.pop())
        manifest, packed = json.loads((folder / "package.json").read_text()), io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
            archive.add(folder, "package", filter=lambda file: None if file.name.endswith(UNUSED) else file)
        package, version = manifest["name"], manifest["version"]
        path = f"/{package}/-/{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        listing = registry.listings.setdefault(package, {"name": package, "versions": {}})
        listing["versions"][version] = manifest | {"dist": {"tarball": registry.url + path, "integrity": integrity}}
        listing["dist-tags"] = {"latest": version}
        registry.files |= {path: packed.getvalue(), f"/{package}": json.dumps(listing).encode()}
        for needed in manifest.get("dependencies", {}):
            places = (above / "node_modules" / needed for above in (folder, *folder.parents))
            waiting += {next(place for place in places if place.is_dir())} - seen - {*waiting}


def test_the_memory_server_keeps_its_graph(world, propose, npm):
    mirror(npm, "@modelcontextprotocol/server-memory")
    command = ["npx", "-y", "@modelcontextprotocol/server-memory"]
    assert propose(command) == []
    host = connect(world, command)
    host.call("create_entities", {"entities": [{"name": "Sognefjord", "entityType": "fjord", "observations": []}]})
    host.close()
    graph = json.loads(text(connect(world, command).call("read_graph")))
    assert [entity["name"] for entity in graph["entities"]] == ["Sognefjord"]


def test_the_git_server_commits_in_a_repository_that_tracks_a_hosts_file(world, propose):
    def git(*arguments):
        return subprocess.check_output([needs.program("git"), *arguments], cwd=world.folder, text=True)

    (world.folder / ".mcp.json").write_text('{"mcpServers": {}}')
    git("init", "--quiet"), git("add", "."), git("commit", "--message", "First")
    command, here = [sys.executable, "-m", "mcp_server_git", "--repository", "."], {"repo_path": str(world.folder)}
    assert propose(command) == ["fs:write:."]
    assert git("branch").count("\n") == 1  # the branch that the trial made is gone
    host = connect(world, command)
    assert "working tree clean" in text(host.call("git_status", here))
    (world.folder / "a.txt").touch()
    host.call("git_add", here | {"files": ["."]})
    host.call("git_commit", here | {"message": "Second"})
    assert git("show", "--name-status", "--format=%an: %s").split("\n") == ['Ada "A": Second', "", "A\ta.txt", ""]
    assert git("status", "--short") == ""


def test_the_fetch_server_reaches_any_other_machine(world, propose, web, site):
    command, local = [sys.executable, "-m", "mcp_server_fetch", "--allow-private-ips"], site()
    assert propose(command) == ["net:*"]
    assert web.requests == []
    host = connect(world, command)
    assert "a fjord" in text(host.call("fetch", {"url": "http://site.test/", "raw": True}))
    assert "403" in text(host.call("fetch", {"url": f"http://{local.address}/", "raw": True}))
    assert local.visits == 0


def test_context7_reaches_its_api(world, propose, site, monkeypatch):
    api = site(json.dumps({"results": [{"id": "/norway/fjord", "title": "Fjord", "description": "Deep."}]}).encode())
    monkeypatch.setenv("CONTEXT7_API_URL", f"http://{api.address}/api")
    monkeypatch.setenv("CONTEXT7_API_KEY", "ctx7sk-dummy")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    command = ["node", str(needs.npm_package("@upstash/context7-mcp") / "dist/index.js")]
    world.configure('servers.demo.env = { OTEL_SDK_DISABLED = "true" }')
    assert propose(command) == [f"net:{api.address}", "env:CONTEXT7_API_URL"]
    assert api.visits == 0
    found = connect(world, command).call("resolve-library-id", {"query": "depth", "libraryName": "fjord"})
    assert "/norway/fjord" in text(found)


def test_playwright_browses_with_chromium(world, propose, site):
    entry, local = needs.npm_package("@playwright/mcp") / "cli.js", site(b"<h1>a glacier</h1>")
    options = ["--headless", "--executable-path", needs.program("chromium"), "--output-dir", ".playwright-mcp"]
    command = ["node", str(entry), *options]
    assert propose(command) == ["fs:write:./.playwright-mcp", "net:*", "fs:sockets"]
    host = connect(world, command)
    host.call("browser_navigate", {"url": "http://site.test/"})
    assert "a fjord" in text(host.call("browser_snapshot"))
    assert list(world.folder.glob(".playwright-mcp/page-*"))
    assert host.call("browser_navigate", {"url": f"http://{local.address}/"})["isError"]
    host.close()
    assert local.visits == 0

    assert f"port {local.server_port} (it was refused that)" in world.etdi("sandbox", "demo", "--yes").stdout
    host = connect(world, command)
    host.call("browser_navigate", {"url": f"http://{local.address}/"})
    assert "a glacier" in text(host.call("browser_snapshot"))
