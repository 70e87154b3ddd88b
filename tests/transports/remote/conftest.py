"""The scripted server behind HTTP, which can misbehave there too."""

import json
import os
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest

from support.host import LEGACY


class Backend:
    """One session's process. What it says unasked goes on the stream of a running call, else on the session's."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.waiting, self.unasked = {}, Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if "method" in message:
                next(reversed(self.waiting.values()), self.unasked).put((line.strip(), False))
            else:
                self.waiting.pop(message["id"], self.unasked).put((line.strip(), True))

    def write(self, body):
        self.process.stdin.write(body + b"\n")
        self.process.stdin.flush()

    def ask(self, identity, body):
        queue = self.waiting[identity] = Queue()
        self.write(body)
        last = False
        while not last:
            line, last = queue.get()
            yield line


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"content_type": "application/json", "content_length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def stream(self, lines=(), start=b"", **headers):
        self.send_response(200)
        for name, value in {"content_type": "text/event-stream", "connection": "close", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(start)
        for line in lines:
            self.wfile.write(b"data: %b\r\n\r\n" % line)
        return True

    def serve(self):
        front = self.server
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.message = json.loads(self.body) if self.body.startswith(b"{") else {}
        self.method = self.message.get("method")
        front.requests.append((self.command, self.method, self.headers))
        if not front.intercept(self):
            (self._older if front.style == "sse" else self._streamable)(front)

    do_GET = do_POST = do_DELETE = serve

    def _streamable(self, front):
        session, headers = self.headers.get("mcp-session-id"), {}
        if self.method == "initialize":
            session = headers["mcp_session_id"] = front.start_session()
        elif "mcp-method" in self.headers:
            session = front.stateless = front.stateless or front.start_session()
        self.backend = front.sessions.get(session)
        if self.backend is None:
            self.reply(404 if session else 400)
        elif self.command == "GET":
            self.stream(iter(lambda: self.backend.unasked.get()[0], None))
        elif self.command == "DELETE":
            del front.sessions[session]
            self.reply(200)
        elif not (self.method and "id" in self.message):
            self.backend.write(self.body)
            self.reply(202)
        elif front.style == "json":
            self.reply(200, list(self.backend.ask(self.message["id"], self.body))[-1], **headers)
        else:
            self.stream(self.backend.ask(self.message["id"], self.body), **headers)

    def _older(self, front):
        if self.command == "GET":
            session = front.start_session()
            unasked = front.sessions[session].unasked
            self.stream(iter(lambda: unasked.get()[0], None), f"event: endpoint\ndata: /post/{session}\n\n".encode())
        elif backend := front.sessions.get(self.path.removeprefix("/post/")):
            backend.write(self.body)
            self.reply(202)
        else:
            self.reply(404 if self.path.startswith("/post/") else 405)


class Front(ThreadingHTTPServer):
    """`style` is "json", "stream" or "sse". `intercept` sees each `Exchange` first, and returns true to end it."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self, world, server, style, tls):
        super().__init__(("127.0.0.1", 0), Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.world, self.server, self.style = world, server, style
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.intercept = lambda exchange: False
        self.requests, self.connections, self.backends, self.sessions, self.stateless = [], [], [], {}, None
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def start_session(self):
        session = os.urandom(8).hex()
        self.backends.append(self.sessions.setdefault(session, Backend(self.server.command)))
        return session

    def headers_of(self, wanted):
        """Of each request with this HTTP method or JSON-RPC method."""
        return [headers for *methods, headers in self.requests if wanted in methods]

    def drop_connections(self):
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def connect(self, era=LEGACY, *flags, greet=True, url=None, **popen):
        host = self.world.host([*self.world.command, "run", "demo", "--url", url or self.url, *flags], era, **popen)
        return host.greet() if greet else host

    def accepted(self, era=LEGACY, *flags, **popen):
        """A host whose server the user has accepted."""
        host = self.connect(era, *flags, **popen)
        host.tools()
        self.world.accept_all()
        return host

    def close(self):
        self.shutdown()
        self.server_close()
        self.drop_connections()
        for backend in self.backends:
            backend.process.kill()
            backend.process.wait()


@pytest.fixture
def remote(world):
    """Makes a `Front`, from the keys of a script."""
    fronts = []

    def make(style="stream", tls=None, **script):
        fronts.append(Front(world, world.server(f"backend{len(fronts)}", **script), style, tls))
        return fronts[-1]

    yield make
    world.close()
    for front in fronts:
        front.close()
