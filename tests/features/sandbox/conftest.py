import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import needs
from support.host import text

# Makes the scripted server evaluate an expression, and answer with its value or its error.
TRYING = """
def call(params):
    import socket, urllib.request
    try:
        value = eval(params["arguments"]["try"], globals() | locals())
    except Exception as error:
        value = f"failed: {error}"
    return {"content": [{"type": "text", "text": str(value)}]}

main()
"""


class Confined:
    def __init__(self, world):
        self.world, self.server = world, world.server()
        self.server.program.write_text(self.server.program.read_text().removesuffix("main()\n") + TRYING)

    def configure(self, *permissions, more=""):
        granted = json.dumps([f"fs:write:{self.server.log.parent}", *permissions])
        self.world.configure(f"[servers.demo]\nsandbox = true\npermissions = {granted}\n{more}")

    def start(self, *permissions, more=""):
        self.configure(*permissions, more=more)
        self.world.accept("demo", self.server.command)
        return self.connect()

    def connect(self):
        self.host = self.world.connect(self.server, cwd=self.world.folder)
        return self

    def tries(self, expression):
        return text(self.host.call("echo", {"try": expression}))

    def fails(self, expression):
        return self.tries(expression).startswith("failed: ")


@pytest.fixture
def confined(world):
    needs.program("bwrap")
    return Confined(world)


@pytest.fixture
def srt(monkeypatch):
    folder = needs.npm_package("@anthropic-ai/sandbox-runtime")
    needs.program("socat"), needs.program("rg")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder.parents[1] / '.bin'}")
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits += 1
        self.send_response(200)
        self.send_header("Content-Length", "7")
        self.end_headers()
        self.wfile.write(b"a fjord")

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def site():
    """Makes web servers on loopback, which count their visits."""
    made = []

    def make():
        made.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Page))
        server.visits, server.address = 0, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server

    yield make
    for server in made:
        server.shutdown()
        server.server_close()
