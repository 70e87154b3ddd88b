"""Installs a published server and asks it for its tools, and for nothing else. It needs Linux with bubblewrap.

No install script runs. The server starts with no network, an empty home and dummy credentials, and cannot write outside
that home.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

SECONDS = 120
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "CI": "true", "OTEL_SDK_DISABLED": "true", "FASTMCP_CHECK_FOR_UPDATES": "off"}


def capture(server, node_folder):
    """Return the tools of a server of `data/servers.toml`. `node_folder` holds the `node` that runs it."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, home = Path(temporary) / "package", Path(temporary) / "home"
        home.mkdir()
        for name, text in server.get("files", {}).items():
            (home / name).parent.mkdir(exist_ok=True)
            (home / name).write_text(text)
        programs = install(server, folder)
        sandbox = [shutil.which("bwrap"), "--unshare-all", "--die-with-parent", "--dev", "/dev", "--proc", "/proc"]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl", sys.base_prefix, node_folder.parent, folder):
            sandbox += ["--ro-bind-try", path, path]
        sandbox += ["--dir", "/tmp", "--bind", home, home, "--chdir", home]
        environment = {"HOME": str(home), "PATH": f"{programs}:{node_folder}:/usr/bin", **NO_TELEMETRY}
        return list_tools([*sandbox, *server["program"]], environment | server.get("env", {}))


def install(server, folder):
    """Install the server's package, and return the folder of its commands."""
    if "npm" in server:
        options = ["--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", *options, "--prefix", folder, server["npm"]], check=True)
        return folder / "node_modules" / ".bin"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    packages = [server["pypi"], *server.get("with", [])]
    subprocess.run([*uv, "pip", "install", "--only-binary", ":all:", "--python", folder, *packages], check=True)
    return folder / "bin"


def list_tools(command, environment):
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:
        timer = threading.Timer(SECONDS, process.kill)
        timer.start()
        try:
            hello = {
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "clientInfo": {"name": "etdi", "version": "1"},
            }
            request(process, "initialize", hello)
            print('{"jsonrpc":"2.0","method":"notifications/initialized"}', file=process.stdin, flush=True)
            return request(process, "tools/list", {})["tools"]
        finally:
            timer.cancel()
            process.kill()


def request(process, method, params):
    message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
    print(json.dumps(message), file=process.stdin, flush=True)
    for line in process.stdout:  # some servers log to their standard output
        if line.startswith("{") and (reply := json.loads(line)).get("id") == method:
            return reply["result"]
    raise EOFError(f"the server did not answer {method}")
