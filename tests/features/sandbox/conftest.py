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
    needs.program("socat")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder.parents[1] / '.bin'}")
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.delenv(name, raising=False)


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits += 1
        self.server.requests.append((self.requestline, dict(self.headers)))
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.page)))
        self.end_headers()
        self.wfile.write(self.server.page)

    def do_CONNECT(self):
        self.server.requests.append((self.requestline, dict(self.headers)))
        self.send_error(403)

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def site():
    """Makes web servers on loopback, which count their visits."""
    made = []

    def make(page=b"a fjord"):
        made.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Page))
        server.visits, server.address = 0, f"127.0.0.1:{server.server_port}"
        server.page, server.requests = page, []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server

    yield make
    for server in made:
        server.shutdown()
        server.server_close()


@pytest.fixture
def web(site, monkeypatch):
    """Stands in for every other machine, as the user's own proxy. Nothing that `net:*` allows leaves loopback."""
    needs.program("socat")
    proxy = site()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://user:dummy@{proxy.address}")
    return proxy


@pytest.fixture
def user(world, monkeypatch):
    """The user's home folder. The project in which etdi's commands run lies beside it."""
    folder, world.folder = world.folder / "user", world.folder / "project"
    folder.mkdir(), world.folder.mkdir()
    (folder / ".gitconfig").write_text(
        '[user]\nname = "Ada \\"A\\""\nemail = ada@example.com\n[github]\ntoken = hunter2\n'
    )
    monkeypatch.setenv("HOME", str(folder))
    for name in [name for name in os.environ if name.startswith(("XDG_", "GIT_", "SSL_CERT")) or "_CA_" in name]:
        monkeypatch.delenv(name)
    return folder
