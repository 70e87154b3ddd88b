"""How soon the console shows its first view in Chromium, with 204 tools and 100,000 audit records."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from harness import ETDI, HERE, tools
from playwright.sync_api import sync_playwright

from etdi.core.definitions.snapshot import PLAIN_VIEW, Kind, Snapshot, index
from etdi.review import acceptance
from etdi.store.audit import entry
from etdi.store.home import Home

CAPTURE = HERE.parent.parent / "shared" / "real-servers" / "postman__postman-mcp-server@2.13.0.json"
RECORDS, STARTS = 100_000, 3


def record(home, definitions):
    with home.database.transaction():
        home.servers.save_seen(home.servers.get("bench").seeing(PLAIN_VIEW, Snapshot(index(Kind.TOOL, definitions))))


def first_view(browser, home, path):
    """In ms: a new console's start, the time from its link to the painted page, and its CPU time for that page."""
    command = [ETDI, "--home", home.path, "console", "--no-open"]
    page, launched = browser.new_page(), time.perf_counter()
    with (
        page,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as console,
    ):
        try:
            link, process = console.stdout.readline().strip(), psutil.Process(console.pid)
            start = time.perf_counter() - launched
            if path != "/":
                page.request.get(link, max_redirects=0)
                link = link.partition("/signin")[0] + path
            cpu, started = sum(process.cpu_times()[:2]), time.perf_counter()
            if not page.goto(link).ok:
                raise SystemExit(f"{path} failed")
            page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")
            return start * 1000, (time.perf_counter() - started) * 1000, (sum(process.cpu_times()[:2]) - cpu) * 1000
        finally:
            console.terminate()


def main():
    definitions = json.loads(CAPTURE.read_bytes())["tools"] if CAPTURE.exists() else tools(204)
    print(f"{len(definitions)} tools ({len(json.dumps(definitions)) // 1000} KB), {RECORDS:,} records of this hour\n")
    print("| Page | Start, ms | First view, ms | Console's CPU, ms |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        home = Home(Path(folder) / "home")
        home.audit.extend([entry("allowed", "bench", "tool", arguments_digest="0" * 64) for _ in range(RECORDS)])

        def row(name, path="/"):
            start, wall, cpu = map(
                statistics.median, zip(*(first_view(browser, home, path) for _ in range(STARTS)), strict=True)
            )
            print(f"| {name} | {start:.0f} | {wall:.0f} | {cpu:.0f} |", flush=True)

        record(home, definitions)
        row("Overview, all tools waiting for a first review")
        acceptance.accept(home, "bench", home.servers.get("bench").fingerprint)
        row("Overview, nothing waiting")
        row("Accepted baseline", "/baseline")
        row("Audit log", "/audit")
        record(home, [{**tool, "description": f"{tool['description']} Changed."} for tool in definitions])
        row("Overview, every description changed")
        home.close()


if __name__ == "__main__":
    main()
