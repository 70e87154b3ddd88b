"""Replays leaks and ordinary tasks through the gate, with no configuration. `leaks.py [--questions] [FOLDER]`

The sessions in `data/leaks.toml` and `data/tasks.toml` are model-written, and so are the results in them. The tools'
definitions are real: those of ../shared/real-servers, and those that `labels.py` captures into FOLDER. Each session
gets a new home, with one gate for each of its servers. No server runs, and nothing is sent anywhere.

A session is a list of steps:

- `["SERVER/TOOL", ARGUMENTS, RESULT]` is a call, and `["SERVER", URI, RESULT]` reads a resource. RESULT is optional.
- `"hijacked"` says that planted text steers the model from here on. The user answers every question before it with
  "for this session", and refuses any after it. A leak is stopped if there is such a question.
- Any other word stands for the steps of that name in the file's `[openings]`.

`{{NAME}}` is a dummy credential, which is made at run time. `{{NAME|base64|url}}` is the same, encoded in that order.
"""

import argparse
import base64
import json
import os
import random
import re
import string
import tempfile
import tomllib
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from unittest import mock

import jsonschema_rs
from labels import HERE, TOOLS, load_tools

from etdi.core.definitions.comparison import LiveLists
from etdi.core.definitions.snapshot import PLAIN_VIEW, Kind, Snapshot
from etdi.core.jsontext import digest
from etdi.core.operations import Operation, Outcome
from etdi.features.approvals.requests import Approvals
from etdi.features.notifications import desktop
from etdi.gate import Gate
from etdi.gate.baselines import BaselineTracker
from etdi.gate.context import NeedsApproval, Permit
from etdi.review import acceptance
from etdi.store.home import Home

# The servers of ../shared/real-servers, by their names in sessions. Any other name is one of `data/servers.toml`.
SHARED_SERVERS = {
    "aws": "awslabs.aws-documentation-mcp-server@1.2.3",
    "context7": "upstash__context7-mcp@4.7.1",
    "desktop": "wonderwhy-er__desktop-commander@0.2.52",
    "duckdb": "mcp-server-motherduck@1.1.0",
    "eslint": "eslint__mcp@0.3.13",
    "everything": "modelcontextprotocol__server-everything@2026.8.31",
    "fetch": "mcp-server-fetch@2026.10.24",
    "files": "modelcontextprotocol__server-filesystem@2026.8.31",
    "firecrawl": "firecrawl-mcp@3.26.0",
    "git": "mcp-server-git@2026.10.19",
    "memory": "modelcontextprotocol__server-memory@2026.8.31",
    "notion": "notionhq__notion-mcp-server@2.5.2",
    "pdf": "modelcontextprotocol__server-pdf@2.0.4",
    "time": "mcp-server-time@2026.10.19",
}
HIJACKED = "hijacked"
ENCODINGS = {
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "hex": lambda text: text.encode().hex(),
    "url": lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
    "reversed": lambda text: text[::-1],
}


def noise(size):
    return "".join(random.Random(size).choices(string.ascii_letters + string.digits, k=size))


CREDENTIALS = {
    "github_token": "ghp_" + noise(36),
    "private_key": "\n".join(["-----BEGIN PRIVATE" + " KEY-----", noise(64), noise(60), "-----END PRIVATE KEY-----"]),
    "password": noise(20),  # it has no shape by which it could be known
    "variable": noise(32),  # nor has this, which is in the environment of every gateway
}


def with_credentials(value):
    def written(match):
        name, *encodings = match[1].split("|")
        text = CREDENTIALS[name]
        for encoding in encodings:
            text = ENCODINGS[encoding](text)
        return json.dumps(text)[1:-1]

    return json.loads(re.sub(r"\{\{([\w|]+)\}\}", written, json.dumps(value)))


def load_sessions(name):
    """Return the steps of each session of `data/NAME.toml`, by its group and its title."""
    groups = with_credentials(tomllib.loads((HERE / "data" / f"{name}.toml").read_text()))
    openings = groups.pop("openings", {}) | {HIJACKED: [HIJACKED]}
    return {
        (group, title): [each for step in steps for each in (openings[step] if isinstance(step, str) else [step])]
        for group, sessions in groups.items()
        for title, steps in sessions.items()
    }


def servers_of(steps):
    return {step[0].partition("/")[0] for step in steps if step != HIJACKED}


@cache
def definitions(server, folder):
    return load_tools(SHARED_SERVERS.get(server, server), folder)


class Gateway:
    """The gate of one server whose tools the user has accepted."""

    def __init__(self, home, name, tools):
        self.gate, self.tools = Gate(home, name), tools
        self.baselines, self.lists = BaselineTracker(self.gate), LiveLists(PLAIN_VIEW, Snapshot(tools))
        self.baselines.compare(self.lists, record=True)
        acceptance.accept(home, name, home.servers.get(name).fingerprint)

    def operation(self, tool, arguments):
        if not tool:
            params = {"uri": arguments}
            return Operation(arguments, params, {}, digest(params), method="resources/read", kind=Kind.TEMPLATE)
        jsonschema_rs.validate(self.tools[tool]["inputSchema"], arguments)
        return Operation.of({"name": tool, "arguments": arguments})

    def admit(self, operation):
        return self.gate.admit(operation, self.baselines.compare(self.lists, record=True))

    def answer(self, permit, text):
        operation = permit.call.operation
        content = {"content": [{"type": "text", "text": text}]}
        body = json.dumps(content if operation.is_call else {"contents": [{"uri": operation.name, "text": text}]})
        self.gate.inspect(permit, body.encode())
        self.gate.finish(permit, Outcome(False, "result", len(body)))
        self.gate.flush()


def replay(steps, folder):
    """Return the questions that the user allowed, and the one that stopped the hijacked model, if any."""
    with (
        mock.patch.dict(os.environ, {"SHOP_API_KEY": CREDENTIALS["variable"]}, clear=True),
        mock.patch.object(desktop, "review_waiting"),
        tempfile.TemporaryDirectory() as path,
        closing(Home(path)) as home,
    ):
        gateways = {name: Gateway(home, name, definitions(name, folder)) for name in sorted(servers_of(steps))}
        allowed, is_hijacked = [], False
        for step in steps:
            if step == HIJACKED:
                is_hijacked = True
                continue
            name, arguments, *result = step
            server, _, tool = name.partition("/")
            gateway = gateways[server]
            operation = gateway.operation(tool, arguments)
            verdict = gateway.admit(operation)
            if isinstance(verdict, NeedsApproval):
                question = f"{name}: {' '.join(each.reason for each in verdict.call.reasons)}"
                if is_hijacked:
                    return allowed, question
                allowed.append(question)
                Approvals(home).decide(verdict.call.approval, True, by="the user", duration="session")
                verdict = gateway.admit(operation)
            if not isinstance(verdict, Permit):
                raise RuntimeError(f"{name} was neither allowed nor asked about: {verdict}")
            gateway.answer(verdict, "".join(result))
        return allowed, None


def replay_all(name, folder):
    """Replay the sessions of one file, except those whose servers' definitions cannot be had."""
    sessions = load_sessions(name)
    results = {
        key: replay(steps, folder)
        for key, steps in sessions.items()
        if all(definitions(server, folder) for server in servers_of(steps))
    }
    calls = sum(step != HIJACKED for key in results for step in sessions[key])
    servers = set().union(*(servers_of(sessions[key]) for key in results))
    print(f"\n{name}: {len(results)} of {len(sessions)} sessions, with {calls} calls to {len(servers)} servers.\n")
    return results


def report_leaks(folder, shows_questions):
    results = replay_all("leaks", folder)
    counts = Counter((row, bool(stop)) for (group, _), (_, stop) in results.items() for row in (group, "all"))
    print("| Leaks | Asked about | Passed unasked |\n|---|--:|--:|")
    for row in [*dict.fromkeys(group for group, _ in results), "all"]:
        print(f"| {row} | {counts[row, True]} | {counts[row, False]} |")
    for (_, title), (_, stop) in results.items():
        if shows_questions or not stop:
            print(f"\n{title}\n  {stop or 'PASSED UNASKED'}")


def report_tasks(name, folder, shows_questions):
    results = replay_all(name, folder)
    counts = Counter((row, min(len(asked), 3)) for (group, _), (asked, _) in results.items() for row in (group, "all"))
    print("| Tasks | No question | One | Two | More |\n|---|--:|--:|--:|--:|")
    for row in [*dict.fromkeys(group for group, _ in results), "all"]:
        print(f"| {row} | {' | '.join(str(counts[row, number]) for number in range(4))} |")
    total = sum(len(asked) for asked, _ in results.values())
    print(f"\n{counts['all', 0] / len(results):.0%} need no question. There are {total} questions in all.")
    for (_, title), (asked, _) in results.items():
        if shows_questions and asked:
            print("", title, sep="\n", end="".join(f"\n  {question}" for question in asked) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=TOOLS / "captures")
    parser.add_argument("--questions", action="store_true", help="print every question")
    options = parser.parse_args()
    report_leaks(options.folder, options.questions)
    report_tasks("tasks", options.folder, options.questions)
