import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def site():
    """Makes a web server on loopback. It answers every request with `status`, `headers` and `body`."""
    servers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server = self.server
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append((self.path, self.headers))
            self.send_response(server.status)
            for name, value in server.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(server.body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    def make(tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.status, server.headers, server.body, server.requests = 200, {}, b"{}", []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield make
    for server in servers:
        server.shutdown()
        server.server_close()
