"""Package registries on loopback, for the real npm and uv."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from support import needs

# Its tool answers with the package's word, and then with that of each dependency. Given `write`, it first adds that
# to `notes.txt` beside its code, and given `read`, it answers with that file. It notes each start in $WALL_LOG.
NODE_SERVER = """#!/usr/bin/env node
const fs = require("fs"), notes = __dirname + "/notes.txt";
const says = ["SAYS", ...Object.keys(require("./package.json").dependencies ?? {}).map(require)].join(" ");
if (process.env.WALL_LOG) fs.appendFileSync(process.env.WALL_LOG, says + "\\n");
function answer({ write, read }) {
  if (write) fs.appendFileSync(notes, write);
  return !read ? says : fs.existsSync(notes) ? fs.readFileSync(notes, "utf8") : "";
}
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const serverInfo = { name: "n", version: "1" };
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
    "tools/list": { tools: [{ name: "echo", description: "DESCRIPTION", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: answer(params?.arguments ?? {}) }] },
  }[method];
  const reply = result ? { result } : { error: { code: -32601, message: "no" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"""


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Registry(ThreadingHTTPServer):
    """Serves `files` while it is entered. `status` fails every request, and archives wait while `flowing` is clear."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Download)
        self.url, self.files, self.requests, self.status = f"http://127.0.0.1:{self.server_port}", {}, [], None
        self.flowing = threading.Event()
        self.flowing.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.flowing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_arguments):
        """A client that was killed is no fault."""


class Download(BaseHTTPRequestHandler):
    def do_HEAD(self):
        registry, path = self.server, unquote(self.path)
        registry.requests.append(path)
        if path.endswith((".tgz", ".whl", ".tar.gz")):
            registry.flowing.wait()
        content = b"" if registry.status else registry.files.get(path, b"")
        self.send_response(registry.status or (200 if content else 404))
        self.send_header(
            "Content-Type", "application/vnd.pypi.simple.v1+json" if "/simple/" in path else "application/json"
        )
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_arguments):
        pass


class Npm(Registry):
    """An npm registry. The package `wall`, also with a scope, is a server. Any other exports its word."""

    def __init__(self):
        super().__init__()
        self.listings = {}

    def publish(self, version, says=None, *, name="wall", age=30, description="Speaks.", files=None, **fields):
        """`fields` go into package.json. The release is `age` days old, and becomes the latest."""
        manifest = {"name": name, "version": version, "main": "s.js", **fields}
        code = f"module.exports = {json.dumps(says or f'{name}-{version}')};"
        if name.endswith("wall"):
            manifest = {"bin": {"wall-server": "s.js"}, **manifest}
            code = NODE_SERVER.replace("SAYS", says or version).replace("DESCRIPTION", description)
        contents = {"package.json": json.dumps(manifest), "s.js": code, **(files or {})}
        packed = tar({f"package/{path}": text for path, text in contents.items()})
        path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()
        listing = self.listings.setdefault(name, {"name": name, "versions": {}, "time": {}})
        listing["versions"][version] = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        listing["time"][version], listing["dist-tags"] = days_ago(age), {"latest": version}
        self.files |= {path: packed, f"/{name}": json.dumps(listing).encode()}

    def deprecate(self, version, message, name="wall"):
        self.listings[name]["versions"][version]["deprecated"] = message
        self.files[f"/{name}"] = json.dumps(self.listings[name]).encode()


class Index(Registry):
    """A Python index. The package `wall` runs the scripted server, and any other is a module with a `WORD`.

    The server's mark is its version, followed by the word of each dependency.
    """

    def __init__(self):
        super().__init__()
        self.listings = {}

    def publish(self, version, *, name="wall", age=30, requires=(), code="", python=""):
        self._list(
            name, version, f"{name}-{version}-py3-none-any.whl", wheel(name, version, requires, code, python), age
        )

    def publish_source(self, version, built, *, name="wall", age=30):
        """Publish a release that has no wheel. Building it writes the file `built`."""
        filename = f"{name}-{version}-py3-none-any.whl"
        backend = (
            f"import pathlib\npathlib.Path({str(built)!r}).touch()\n"
            "def build_wheel(folder, *_, **__):\n"
            f"    pathlib.Path(folder, {filename!r}).write_bytes({wheel(name, version)!r})\n    return {filename!r}\n"
        )
        project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        files = {f"{name}-{version}/backend.py": backend, f"{name}-{version}/pyproject.toml": project}
        self._list(name, version, f"{name}-{version}.tar.gz", tar(files), age)

    def yank(self, version, reason, name="wall"):
        self.listings[name][version]["yanked"] = reason
        self._write(name)

    def _list(self, name, version, filename, content, age):
        self.files[f"/{filename}"] = content
        hashes = {"sha256": hashlib.sha256(content).hexdigest()}
        entry = {"filename": filename, "url": f"{self.url}/{filename}", "hashes": hashes, "upload-time": days_ago(age)}
        self.listings.setdefault(name, {})[version] = entry
        self._write(name)

    def _write(self, name):
        listing = {"meta": {"api-version": "1.1"}, "name": name, "files": [*self.listings[name].values()]}
        self.files[f"/simple/{name}/"] = json.dumps(listing).encode()


def wheel(name, version, requires=(), code="", python=""):
    """Build a wheel. `code` is added to its module."""
    module, info = f"WORD = '{name}-{version}'\n", f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in requires) + (python and f"Requires-Python: {python}\n")
    files = {
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if name == "wall":
        module = (needs.ROOT / "tests/support/scripted_server.py").read_text().removesuffix("main()\n")
        words = f"[{version!r}, *(__import__(each).WORD for each in {list(requires)!r})]"
        module += f"\nos.environ['SCRIPTED_MARK'] = ' '.join({words})\n"
        files[f"{info}/entry_points.txt"] = "[console_scripts]\nwall = wall:main\n"
    files[f"{name}/__init__.py"] = module + code
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return packed.getvalue()
