"""What scanning costs, and how often it takes ordinary text for a credential.

The ordinary text is what a development checkout has: the source and docs of the installed Python and Node.js packages,
their lock files, and this repository's log. With `--list`, each alarm is printed with its file, masked.
"""

import base64
import json
import random
import statistics
import string
import subprocess
import sys
import sysconfig
import time
import tracemalloc
from collections import Counter
from functools import partial
from pathlib import Path

from etdi.core.scanning import Credential, KnownSecrets, masked_result, read_arguments, read_result

ROOT = Path(__file__).parent.parent
PYTHON = Path(sysconfig.get_path("purelib"))
LIBRARY = Path(sysconfig.get_path("stdlib"))
NODE = ROOT / ".tools" / "node_modules"
MB = 1_000_000
RANDOM = random.Random(0)


def result(text):
    return json.dumps({"content": [{"type": "text", "text": text}]}, ensure_ascii=False).encode()


def noise(size):
    return "".join(RANDOM.choices(string.ascii_letters + string.digits, k=size))


def known_secrets(count):
    known = KnownSecrets(RANDOM.randbytes(32))
    for _ in range(count):
        known.add(known.record(Credential("a secret", noise(RANDOM.randint(12, 100)).encode())))
    return known


def seconds(job, rounds, repeats=1):
    """The median processor time of one run."""
    times = []
    for _ in range(rounds):
        started = time.process_time()
        for _ in range(repeats):
            job()
        times.append((time.process_time() - started) / repeats)
    return statistics.median(times)


def files(folder, *patterns):
    return sorted(path for pattern in patterns for path in folder.rglob(pattern) if path.is_file())


def megabyte(paths):
    text = ""
    for path in paths:
        text += path.read_text(errors="replace")[:50_000]
        if len(text) >= MB:
            break
    return text[:MB]


def rows(count):
    return [
        {"id": n, "sha": RANDOM.randbytes(20).hex(), "url": f"https://example.com/items/{n}", "title": "Fix it. " * 18}
        for n in range(count)
    ]


def calls():
    known = known_secrets(300)
    print("| Arguments | By shape, µs | With 300 known secrets, µs |\n|---|--:|--:|")
    for name, arguments, repeats in [
        ("A path and a number", {"path": "/data/notes/today.txt", "limit": 20}, 500),
        ("A URL", {"url": "https://example.com/docs/getting-started?page=2"}, 500),
        ("An issue of 1 KB", {"title": "It fails", "body": (ROOT / "README.md").read_text()[:1000]}, 100),
        ("A file of 100 KB", {"content": megabyte(files(PYTHON / "rich", "*.py"))[:100_000]}, 1),
    ]:
        times = [seconds(partial(read_arguments, arguments, k), 9, repeats) for k in (None, known)]
        print(f"| {name} | {times[0] * 1e6:,.0f} | {times[1] * 1e6:,.0f} |")


def results():
    known = known_secrets(300)
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(RANDOM.randbytes(750_000)).decode()}
    print("\n| A result of 1 MB, ms | `json.loads` | Reading | Masking | Masking with 300 known secrets |")
    print("|---|--:|--:|--:|--:|")
    for name, body in [
        ("The words of the `gateway` benchmark", result("some words" * (MB // 10))),
        ("Prose", result(megabyte(files(PYTHON, "LICENSE*")))),
        ("Markdown", result(megabyte(files(PYTHON, "METADATA")))),
        ("Python", result(megabyte(files(PYTHON / "rich", "*.py") + files(PYTHON / "click", "*.py")))),
        ("JSON in a string, with 3,700 links and hashes", result(json.dumps(rows(3700)))),
        ("Base64 inside a text", result("data:image/png;base64," + image["data"])),
        ("An image", json.dumps({"content": [image]}).encode()),
    ]:
        jobs = [partial(job, body) for job in (json.loads, read_result, masked_result)]
        jobs.append(partial(masked_result, body, known))
        print(f"| {name} | " + " | ".join(f"{seconds(job, 9) * 1e3 * MB / len(body):.1f}" for job in jobs) + " |")


def bad_input():
    print("\n| Bad input | Reading, ms | Peak memory, MB | Complete |\n|---|--:|--:|---|")
    for name, make in [
        ("64 MiB of words", lambda: "some word " * (64 * 2**20 // 10)),
        ("A million links", lambda: " ".join(f"https://h{n}.example/{n}" for n in range(MB))),
        ("100,000 tokens", lambda: " ".join("ghp_" + noise(36) for _ in range(100_000))),
        ("4 MB of backslashes and letters", lambda: "\\q" * (4 * MB // 3)),
        ("4 MB of secret names", lambda: "token=a1" * (MB // 2)),
        ("4 MB of percent escapes", lambda: "%25" * (4 * MB // 3)),
    ]:
        body = result(make())
        took = seconds(partial(read_result, body), 1)
        tracemalloc.start()
        is_complete = read_result(body).is_complete
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {name} | {took * 1e3:,.0f} | {peak / MB:.0f} | {'yes' if is_complete else 'no'} |")


def texts(paths):
    for path in paths:
        if path.stat().st_size <= MB:
            yield path, path.read_text(errors="replace")


def is_library(path):
    return not {"site-packages", "test"}.intersection(path.relative_to(LIBRARY).parts)


def commits():
    log = subprocess.run(["git", "log", "-z", "--format=fuller", "--raw"], cwd=ROOT, capture_output=True, text=True)
    return [(commit[:14], commit) for commit in log.stdout.split("\0commit ")]


def false_alarms():
    print("\n| Text | Files | MB | With a credential | With invisible text | Incomplete |\n|---|--:|--:|--:|--:|--:|")
    for name, corpus in [
        ("Python source", texts(files(PYTHON, "*.py"))),
        ("JavaScript and TypeScript", texts(files(NODE, "*.js", "*.ts"))),
        ("Docs", texts(files(PYTHON, "METADATA", "*.md", "*.rst") + files(NODE, "*.md"))),
        ("Lock files and manifests", texts(files(PYTHON, "RECORD") + files(NODE, "*package*.json", "*.lock"))),
        ("Commits", commits()),
        ("Python's standard library", texts(path for path in files(LIBRARY, "*.py") if is_library(path))),
        ("Random base64", ((n, base64.b64encode(RANDOM.randbytes(75_000)).decode()) for n in range(200))),
    ]:
        counts = Counter()
        for source, text in corpus:
            scan = read_result(result(text))
            counts.update(files=1, size=len(text), credential=bool(scan.credentials))
            counts.update(invisible=scan.has_invisible_text, incomplete=not scan.is_complete)
            if "--list" in sys.argv and (scan.credentials or scan.has_invisible_text or not scan.is_complete):
                print(source, [f"{each.kind} {each.masked}" for each in scan.credentials], file=sys.stderr)
        alarms = " | ".join(str(int(counts[key])) for key in ("credential", "invisible", "incomplete"))
        print(f"| {name} | {counts['files']:,} | {counts['size'] / MB:.1f} | {alarms} |")


if __name__ == "__main__":
    calls()
    results()
    bad_input()
    false_alarms()
