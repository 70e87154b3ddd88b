"""Timing calls through several gateways, in interleaved rounds so that the machine's moods hit all alike."""

import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

HERE = Path(__file__).parent
ETDI = str(Path(sysconfig.get_path("scripts")) / "etdi")
PEERS = HERE.parent / ".tools" / "peers" / ("Scripts" if os.name == "nt" else "bin")
ARGUMENTS = {"path": "/data/notes/today.txt", "limit": 20}


def tools(count):
    """Definitions of about 930 bytes each, as the reference filesystem server's are."""
    words = "Reads one entry from the collection and returns its text, with the size and the time of its last change. "
    properties = {
        "path": {"type": "string", "description": "Where the entry is, relative to the collection's root folder."},
        "limit": {"type": "integer", "description": "How many lines to return at most, from the start of the entry."},
        "size": {"type": "integer", "description": "How many bytes to return."},
    }
    return [
        {
            "name": f"tool_{number}",
            "title": f"Tool {number}",
            "description": words * 3,
            "inputSchema": {"type": "object", "properties": properties, "required": ["path"]},
            "outputSchema": {"type": "object", "properties": {"content": {"type": "string"}}},
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        }
        for number in range(count)
    ]


def server(folder, definitions):
    path = folder / "tools.json"
    path.write_text(json.dumps(definitions))
    return [sys.executable, str(HERE / "server.py"), str(path)]


def guarded(home, command, files=None):
    """The command that runs `command` through etdi, accepted, in a new home that holds `files`."""
    home.mkdir(mode=0o700)
    files = dict(files or {})
    files["etdi.toml"] = 'confirm = "none"\n' + files.get("etdi.toml", "")
    for name, text in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)
    etdi = [ETDI, "--home", str(home)]
    review = json.loads(subprocess.check_output([*etdi, "review", "bench", "--json", "--", *command]))
    subprocess.check_output([*etdi, "accept", "bench", "--fingerprint", review["fingerprint"]])
    return [*etdi, "run", "bench", "--", *command]


class Client:
    def __init__(self, command):
        started = time.perf_counter()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=1 << 16)
        self.number = 0
        client = {"name": "bench", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.process.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        self.tool = self.request("tools/list", {})[1]["tools"][0]["name"]
        self.startup = time.perf_counter() - started

    def request(self, method, params):
        self.number += 1
        line = json.dumps({"jsonrpc": "2.0", "id": self.number, "method": method, "params": params}).encode() + b"\n"
        started = time.perf_counter()
        self.process.stdin.write(line)
        self.process.stdin.flush()
        answer = self.process.stdout.readline()
        seconds = time.perf_counter() - started
        result = json.loads(answer)["result"]
        if result.get("isError"):  # a denial is quick, and must not pass for a call
            raise SystemExit(f"a call was denied: {result}")
        return seconds, result

    def call(self, arguments):
        return self.request("tools/call", {"name": self.tool, "arguments": arguments})[0]

    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def close(self):
        self.process.communicate()


def compare(commands, rounds=40, calls=100, arguments=ARGUMENTS, starts=9):
    """For each command: the median and 99th percentile of a call and the median start-up, in ms, and its memory."""
    startups = {name: [] for name in commands}
    for _ in range(starts):
        for name, command in commands.items():
            client = Client(command)
            startups[name].append(client.startup)
            client.close()
    clients = {name: Client(command) for name, command in commands.items()}
    times = {name: [] for name in commands}
    shuffler = random.Random(0)
    for number in range(rounds + 1):
        for name in shuffler.sample(list(clients), len(clients)):
            # No call repeats, so that no cache can answer for a policy.
            sample = [clients[name].call(arguments | {"limit": number * calls + n}) for n in range(calls)]
            times[name] += sample if number else []  # the first round warms up
    figures = {
        name: {
            "p50": statistics.median(times[name]) * 1000,
            "p99": statistics.quantiles(times[name], n=100)[-1] * 1000,
            "start": statistics.median(startups[name] or [client.startup]) * 1000,
            "memory": client.megabytes(),
        }
        for name, client in clients.items()
    }
    for client in clients.values():
        client.close()
    return figures
