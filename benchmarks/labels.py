"""Inferred labels beside model-labelled answers, on real servers. `labels.py [--mistakes] [FOLDER]`

FOLDER holds a `NAME.json` with `{"tools": [...]}` for each server of `data/servers.toml`. Those that it lacks are
captured into it. The servers of ../shared/real-servers are added where that folder exists.
"""

import argparse
import json
import shutil
import time
import tomllib
from collections import Counter
from pathlib import Path

from capture import capture

from etdi.core.labels import Label, infer_all

HERE = Path(__file__).resolve().parent
TOOLS, SHARED = HERE.parent / ".tools", HERE.parent.parent / "shared" / "real-servers"
SERVERS = tomllib.loads((HERE / "data" / "servers.toml").read_text())


def load_answers(group):
    """Return the labels of each tool of each server in `data/GROUP.toml`."""
    tables = tomllib.loads((HERE / "data" / f"{group}.toml").read_text())
    return {
        server: {tool: set(labels.split()) - {"none"} for labels, tools in table.items() for tool in tools}
        for server, table in tables.items()
    }


def load_tools(server, folder):
    """Return a server's definitions by name, or None if they cannot be had."""
    path = (folder if server in SERVERS else SHARED) / f"{server}.json"
    if server in SERVERS and not path.exists():
        node = shutil.which("node", path=TOOLS / "conda" / "bin") or shutil.which("node")
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"tools": capture(SERVERS[server], Path(node).resolve().parent)}))
    return {tool["name"]: tool for tool in json.loads(path.read_bytes())["tools"]} if path.exists() else None


def seconds_to_infer(tools):
    started = time.process_time()
    infer_all(tools, {})
    return time.process_time() - started


def report(group, folder, shows_mistakes):
    counts, mistakes, seconds = Counter(), [], 0  # counted by (label, expected, inferred)
    for server, answers in load_answers(group).items():
        if (tools := load_tools(server, folder)) is None:
            continue
        seconds += seconds_to_infer(tools)
        counts["servers"] += 1
        for name, found in infer_all(tools, {}).items():
            counts.update({"tools": 1, "unknown": not found.is_known})
            counts.update((label, label in answers[name], label in found.labels) for label in Label)
            wrong = [("+" if label in found.labels else "-") + label for label in found.labels ^ answers[name]]
            if wrong:
                mistakes.append(f"{server} {name} {' '.join(sorted(wrong))}")
    print(f"\n{group}: {counts['servers']} servers, {counts['tools']} tools, {counts['unknown']} of them unknown.")
    print(f"Inference takes {seconds / counts['tools'] * 1e6:.0f} µs a tool.\n")
    print("| Label | Tools that have it | Recall | Precision | Other tools marked |\n|---|--:|--:|--:|--:|")
    for label in Label:
        right, missed, false, spared = (counts[label, *pair] for pair in ((1, 1), (1, 0), (0, 1), (0, 0)))
        recall, precision, marked = right / (right + missed), right / (right + false), false / (false + spared)
        print(f"| `{label}` | {right + missed} | {recall:.1%} | {precision:.1%} | {marked:.1%} |")
    if shows_mistakes:
        print("", *mistakes, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=TOOLS / "captures")
    parser.add_argument("--mistakes", action="store_true", help="list the tools whose labels differ from the answers")
    options = parser.parse_args()
    for group in ("tuning", "held_out"):
        report(group, options.folder, options.mistakes)
