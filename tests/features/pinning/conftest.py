"""Registries of our own, for the real npm and uv."""

import base64
import hashlib
import io
import json
import shutil
import sysconfig
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import needs

NODE_SERVER = """#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "n", version: "1" } },
    "tools/list": { tools: [{ name: "echo", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "SAYS" }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: "no" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""  # noqa: E501


class Npm(ThreadingHTTPServer):
    """Serves the package `wall`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Download)
        self.url, self.versions, self.files, self.asked = f"http://127.0.0.1:{self.server_port}", {}, {}, 0

    def publish(self, version, says=None):
        manifest, packed = {"name": "wall", "version": version, "bin": {"wall-server": "s.js"}}, io.BytesIO()
        files = {"package.json": json.dumps(manifest), "s.js": NODE_SERVER.replace("SAYS", says or version)}
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(f"package/{name}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        self.versions[version] = manifest | {"dist": {"tarball": f"{self.url}/{version}.tgz", "integrity": integrity}}
        listing = {"name": "wall", "dist-tags": {"latest": version}, "versions": self.versions}
        self.files |= {f"/{version}.tgz": packed.getvalue(), "/wall": json.dumps(listing).encode()}


class Download(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        self.send_response(200 if self.path in self.server.files else 404)
        self.end_headers()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def npm(tmp_path, monkeypatch):
    needs.need(shutil.which("npx"), "npx")
    with Npm() as registry:
        threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"registry": registry.url, "cache": tmp_path / "npm", "audit": "false", "update_notifier": "false"}
        for name, value in (settings | {"prefix": tmp_path / "global"}).items():
            monkeypatch.setenv(f"npm_config_{name}", str(value))
        registry.publish("1.0.0")
        yield registry
        registry.shutdown()


class Wheels:
    """A folder of releases of the package `wall`, each of which runs the scripted server."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.uvx = [needs.program("uvx", sysconfig.get_path("scripts")), "--find-links", str(folder)]

    def publish(self, version):
        program = (needs.ROOT / "tests/support/scripted_server.py").read_text().removesuffix("main()\n")
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: wall\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nwall = wall:main\n",
            "RECORD": "",
        }
        with zipfile.ZipFile(self.folder / f"wall-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("wall.py", f"{program}\nos.environ['SCRIPTED_MARK'] = {version!r}\n")
            for name, text in files.items():
                wheel.writestr(f"wall-{version}.dist-info/{name}", text)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text("no-index = true")
    for name, path in {"CONFIG_FILE": "uv.toml", "CACHE_DIR": "uv", "TOOL_DIR": "uv-tools"}.items():
        monkeypatch.setenv(f"UV_{name}", str(tmp_path / path))
    return Wheels(tmp_path / "wheels")
