"""The way to the real server: an address or a command among the arguments, or a script around a launcher."""

import shlex

import pytest
from msgspec.structs import replace

from etdi.features.pinning import arguments
from etdi.features.pinning.rules import CodePin, settle
from support.host import code


def addresses(line):
    return arguments.addresses(tuple(shlex.split(line)))


@pytest.mark.parametrize(
    ("form", "one", "other"),
    [
        ("https://{}/mcp", "a.example", "b.example"),
        ("--url=https://a.example/{}", "one", "two"),
        ("http://127.0.0.1:{}/mcp", "3000", "3001"),
        ("postgres://u:p@db/{}", "test", "live"),
        ("postgres:///db?host={}", "a", "b"),
        ("mongodb://u:p@a:1,{}:2/db", "b", "c"),
        ("jdbc:sqlserver://{};password=p", "a", "b"),
        ("https://{}\\\\@a.example", "b.example", "c.example"),
        ("""--config '{{"url": "https://{}"}}'""", "a", "b"),
        ("{}:5432", "db.example", "10.0.0.1"),
        ("--server {}:6379", "redis", "[::1]"),
        ("--db-host={}", "a", "b"),
    ],
)
def test_another_host_port_or_path_is_another_address(form, one, other):
    assert [] != addresses(form.format(one)) != addresses(form.format(other)) != []


@pytest.mark.parametrize(
    "form",
    [
        "postgres://user:{}@db/main",
        "postgres://user:a@{}@db/main",
        "https://{}@a.example",
        "https://a.example/mcp?profile=1&api_key={}",
        "--url=https://a.example?accessToken={}",
        "jdbc:sqlserver://db;password={};x=1",
        "user:{}@db.example:5432",
        "https://a.example --header 'Authorization: Bearer {}'",
    ],
)
def test_a_new_password_or_token_is_no_change(form):
    assert addresses(form.format("hunter2")) == addresses(form.format("other")) != []


@pytest.mark.parametrize(
    "line", ["https://a/hunter2/mcp", "https://a?x=hunter2", "db://hunter2:1/x@db", "hunter2:x://a", "a.io:1/hunter2"]
)
def test_what_may_be_a_secret_is_masked(line):
    (address,) = addresses(line)
    assert "hunter2" not in address


def test_one_address_can_be_spelled_in_several_ways():
    assert (
        addresses("HTTPS://A.example:443/mcp/") == addresses("--url https://a.example/mcp") == ["https://a.example/mcp"]
    )


def test_other_arguments_are_no_addresses():
    line = (
        "--port 80 --listen a.example:80 0.0.0.0:80 --host 127.0.0.1 12:30 s.py:12 C:/data --password a.bc:12 user:1234"
    )
    assert addresses(line) == []


def test_two_hosts_with_an_address_each_need_one_review_each():
    first, second, third = (CodePin(2, entry="a", addresses=[host]) for host in "abc")
    both = settle(first, second)
    assert both is not first
    assert settle(both, first) is settle(both, second) is both
    assert settle(both, third) is not both
    assert settle(both, replace(first, addresses=[])) is not both
    assert settle(both, replace(first, version="2")).other_addresses == [["b"]]


def test_a_server_is_not_started_with_another_address(world):
    server = world.server()
    server.command.append("https://user:hunter2@a.example/mcp")
    world.accept("demo", server.command)
    assert code(world.call_once([*server.command[:-1], "https://user:new@a.example/mcp"])) is None
    starts = len(server.starts)
    assert code(world.call_once([*server.command[:-1], "https://b.example/mcp"])) == "CODE_CHANGED"
    assert len(server.starts) == starts
    assert "hunter2" not in str(world.sql("SELECT * FROM servers"))


@pytest.mark.parametrize(
    "form",
    [
        "pnpm dlx @smithery/cli@latest run {} --key hunter2",
        "pnpm dlx supergateway --stdio 'env KEY=hunter2 npx -y {} --key hunter2'",
        "pnpm dlx supergateway --stdio './{} hunter2'",
        "pnpm dlx supergateway --stdio 'npx @smithery/cli run {}'",
        "uvx --isolated mcp-proxy ./{} hunter2",
        "node s.js --verbose -- uvx {} hunter2",
        "node s.js --command='docker run -e KEY=hunter2 {}'",
        """node s.js '{{"command": "{}", "key": "hunter2"}}'""",
        "docker run node npx -y {}",
    ],
)
def test_a_server_that_the_arguments_name_is_watched_and_shown_as_unpinned(disk, form):
    disk.write({"s.js": ""})
    one, other = (disk.pin(form.format(name), PATH="") for name in ("one", "other"))
    assert (one.unpinned, settle(one, other) is one) == ("launcher", False)
    assert "hunter2" not in str(one)


@pytest.mark.parametrize(
    "line",
    [
        "pnpm dlx mcp-remote https://a.example/mcp --debug",
        "node s.js --language python /data --runtime node --port 1",
        "node s.js run tests",
        "docker run image python -m server",
    ],
)
def test_other_arguments_start_nothing(disk, line):
    disk.write({"s.js": ""})
    assert (disk.pin(line).unpinned, disk.pin(line).starts) == ("", [])


SPAWN = 'require("child_process").spawn("npx", ["-y", "wall"], { stdio: "inherit" })'
SDK = 'import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js"\n'


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("./s", {"s": "#!/bin/sh\nexec npx -y wall"}),
        ("./s", {"s": "#!/usr/bin/env -S npx -y wall"}),
        ("./s.cmd", {"s.cmd": "@echo off\r\nnpx -y wall %*"}),
        ("node s.js", {"s.js": SPAWN}),
        ("node s.js", {"s.js": "require('./lib/run')", "lib/run.js": SPAWN}),
        ("node p/s.js", {"p/package.json": "{}", "p/s.js": SPAWN, "p/other.js": SDK}),
        ("node s.mjs", {"s.mjs": "import { execSync } from 'node:child_process'\nexecSync(`docker run -i ${image}`)"}),
        ("node s.js", {"s.js": SPAWN.replace("wall", "@modelcontextprotocol/server-memory")}),
        (f"node -e '{SPAWN}'", {}),
        ("python s.py", {"s.py": "import os\nos.execvp('uvx', ['uvx', 'wall'])"}),
        ("python s.py", {"s.py": "import subprocess\nsubprocess.run(['/usr/bin/docker', 'run', 'wall'])"}),
        ("python s.py", {"s.py": "from fastmcp import FastMCP\nFastMCP.as_proxy({'command': 'npx'}).run()"}),
        ("python -m app", {"app/__init__.py": "", "app/__main__.py": "import os\nos.system('uv tool run wall')"}),
    ],
)
def test_a_script_around_a_launcher_is_unpinned(disk, line, files):
    disk.write(files)
    assert disk.pin(line).unpinned == "launcher"


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("node s.js", {"s.js": "// spawn('npx', ['wall'])\nrequire('child_process'); log('Usage: npx wall')"}),
        ("node s.js", {"s.js": "console.error('npx wall [folder]')"}),
        ("node s.js", {"s.js": SDK + SPAWN}),
        ("node s.js", {"s.js": "require('./tools');" + SPAWN, "tools.js": SDK}),
        ("python s.py", {"s.py": '"""Start it with uvx wall."""\nimport subprocess\nsubprocess.run(["git"])'}),
        ("python s.py", {"s.py": "from mcp.server import Server\nsubprocess.run(['docker', 'ps'])"}),
    ],
)
def test_a_server_that_mentions_or_uses_a_launcher_is_pinned(disk, line, files):
    disk.write(files)
    assert disk.pin(line).unpinned == ""
