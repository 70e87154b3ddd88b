"""What the code pin and the sandbox add to the start of the reference filesystem server, and to a call."""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from harness import HERE, Client, guarded

MODULES = HERE.parent / ".tools" / "node_modules"
SERVER = MODULES / "@modelcontextprotocol" / "server-filesystem" / "dist" / "index.js"


def measure(commands, file, rounds):
    """The median start-up and call of each, in ms, from interleaved rounds."""
    samples = {name: ([], []) for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            client = Client(command)
            samples[name][0].append(client.startup)
            samples[name][1].extend(client.call({"path": str(file)}) for _ in range(30))
            client.close()
    return {name: [statistics.median(times) * 1000 for times in pair] for name, pair in samples.items()}


def main(folder):
    data = folder / "data"
    data.mkdir()
    (data / "note.txt").write_text("Light snow.")
    server, confined = (
        ["node", str(SERVER), str(data)],
        f'[servers.bench]\nsandbox = true\npermissions = ["fs:read:{data}"',
    )
    with_runtime = f"{os.environ['PATH']}:{MODULES / '.bin'}"

    def setup(name, toml):
        return guarded(folder / name, server, {"etdi.toml": toml})

    commands = {
        "`pin = false`": setup("off", "pin = false"),
        "pin": setup("pin", ""),
        "pin and bubblewrap": setup("bwrap", confined + "]"),
    }
    path, os.environ["PATH"] = os.environ["PATH"], with_runtime
    proxied = setup("proxy", confined + ', "net:example.com:443"]')
    commands["pin, bubblewrap and an allow-list"] = ["env", f"PATH={with_runtime}", *proxied]
    os.environ["PATH"] = path

    figures = measure(commands, data / "note.txt", 5 if "--quick" in sys.argv else 31)
    print("| | Start-up, ms | Added to the row above, ms | Call, ms |\n|---|--:|--:|--:|")
    above = None
    for name, (start, call) in figures.items():
        print(f"| {name} | {start:.0f} | {f'{start - above:.0f}' if above else ''} | {call:.2f} |")
        above = start


if __name__ == "__main__":
    if not (SERVER.exists() and shutil.which("bwrap")):
        sys.exit("This needs bubblewrap and the tests' npm packages: python3 scripts/dev.py setup")
    os.environ.pop("NODE_EXTRA_CA_CERTS", None)  # it slows Node's start, and the sandbox would not pass it on
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
