"""How soon the real filesystem and git servers give their first list, by their warm launcher and through etdi."""

import os
import statistics
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import psutil
from harness import Client, guarded

STARTS = 11


def tree_megabytes(client):
    """The memory of a process and all its children, with shared pages counted once."""
    root = psutil.Process(client.process.pid)
    usage = [process.memory_full_info() for process in (root, *root.children(recursive=True))]
    return sum(getattr(each, "pss", each.uss) for each in usage) / 1e6


def measure(commands):
    """Start each command in turn, and return the medians of its time in ms and of its memory."""
    samples = {name: [] for name in commands}
    for _ in range(STARTS + 1):
        for name, command in commands.items():
            client = Client(command)
            samples[name].append((client.startup * 1000, tree_megabytes(client)))
            client.close()
    # The first start fills the launcher's cache.
    return {name: [statistics.median(each) for each in zip(*rows[1:], strict=True)] for name, rows in samples.items()}


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or uvx would never be warm
    print("| | Launcher, ms | etdi, ms | Ratio | Launcher, MB | etdi, MB |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        os.chdir(name)
        subprocess.run(["git", "init", "--quiet", "project"], check=True)
        uvx = str(Path(sysconfig.get_path("scripts"), "uvx"))
        servers = {
            "npx": ["npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "project"],
            "uvx": [uvx, "mcp-server-git==2026.10.19", "--repository", "project"],
        }
        for launcher, command in servers.items():
            figures = measure({"plain": command, "etdi": guarded(Path(name, launcher), command)})
            (plain_ms, plain_mb), (etdi_ms, etdi_mb) = figures["plain"], figures["etdi"]
            times = f"{plain_ms:.0f} | {etdi_ms:.0f} | {etdi_ms / plain_ms:.2f}"
            print(f"| `{launcher}` | {times} | {plain_mb:.0f} | {etdi_mb:.0f} |")
