import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.errors import EtdiError
from etdi.core.verdict import Denied
from etdi.features.signing.verifier import Verifier
from etdi.store.home import Home
from support.signing import Provider


@pytest.fixture
def acme(world):
    return Provider().trusted_by(world)


@pytest.fixture
def home(world):
    home = Home(world.home)
    yield home
    home.close()


@pytest.fixture
def judge(home):
    """What one long-lived verifier makes of a tool: "signed", "unsigned", or a code and its reason."""
    verifier = Verifier(home, "demo")

    def judge(tool, served_by=(), **text):
        try:
            verifier.refresh()
            comparison = Comparison(None, current=Snapshot({tool["name"]: tool}, **text))
            return "signed" if verifier.check(tool["name"], comparison, served_by) else "unsigned"
        except Denied as denied:
            return f"{denied.denial.code}: {denied.denial.reason}"
        except EtdiError as error:
            return f"GATEWAY_ERROR: {error}"

    return judge


@pytest.fixture
def site():
    """A web server on loopback. `pages` maps a path to bytes, or to a function of the request's body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            page, body = server.pages.get(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            page = page(body) if callable(page) else page
            self.send_response(503 if page is None else 200)
            self.end_headers()
            self.wfile.write(page or b"")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def later(monkeypatch):
    """Move this process's clock on."""

    def later(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return later
