"""MCP's own conformance suite, against its reference server: once directly, and once through the gateway."""

import json
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from entrances.serve.gateway import Gateway, free_port, listens
from support.host import LEGACY, MODERN
from support.needs import TOOLS, need, npm_package, program
from support.world import eventually

REFERENCE = TOOLS / "reference_server.py"


@contextmanager
def reference():
    need(REFERENCE.exists(), "the reference server from the source distribution of mcp")
    port, quiet = free_port(), subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, REFERENCE, "--port", str(port)], stdout=quiet, stderr=quiet)
    try:
        eventually(lambda: listens(port))
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        process.kill()
        process.wait()


def checks(url, era, folder):
    """How often each scenario's each check had each status."""
    suite = npm_package("@modelcontextprotocol/conformance") / "dist" / "index.js"
    command = [program("node"), suite, "server", "--url", url, "--requirements", era, "-o", folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
    return Counter(
        (path.parent.name[: -len("-2026-07-28T00-00-00-000Z")], check["id"], check["status"])
        for path in folder.glob("*/checks.json")
        for check in json.loads(path.read_bytes())
    )


def having(status, found):
    return Counter({check: count for check, count in found.items() if check[2] == status})


@pytest.mark.parametrize(("era", "passes"), [(LEGACY, 84), (MODERN, 169)])
def test_every_check_that_passes_directly_passes_through_the_gateway(world, era, passes):
    with reference() as url:
        direct = checks(url, era, world.folder / "direct")
        world.configure(f'notify = false\n[servers.demo]\nurl = "{url}"\n')
        world.accept()
        with Gateway(world) as gateway:
            guarded = checks(gateway.url(), era, world.folder / "guarded")
    assert having("SUCCESS", direct).total() == passes
    assert having("SUCCESS", direct) - guarded == Counter()
    assert having("FAILURE", guarded) - direct == Counter()
    assert world.states() == {"demo": "accepted"}
    assert sum(record["event"] == "allowed" for record in world.audit()) > 10
