"""What the policy check adds to a call."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

from harness import ARGUMENTS, Client, guarded, server, tools

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Snapshot
from etdi.core.operations import Activity, Caller, Operation
from etdi.features.policy.decider import Decider
from etdi.gate.context import CallContext
from etdi.store.home import Home

COUNTS = (10, 1000)  # of policies
SETTLING = 2.1  # seconds after an edit, during which the folder is listed before every call
PERMIT = '@id("all") permit(principal, action in Action::"call", resource);\n'
RESOURCES = '[tools."bench/*"]\nresources = ["/path"]\n'
SESSIONS = {"": "", ", with sessions kept": "[session]\ntrack = true\n"}
KINDS = {
    "one for each tool": (
        "",
        'forbid(principal == Tool::"bench/tool_%d", action, resource) when { context.args.limit < 0 };',
    ),
    "all on this call's arguments": ("", "forbid(principal, action, resource) when { context.args.limit == -%d };"),
    "all on this call's path and arguments": (
        RESOURCES,
        'forbid(principal, action, resource in Path::"/data/private/%d") when { context.args.limit > 0 };',
    ),
}


def files(kind, count):
    config, rule = KINDS[kind]
    return {"etdi.toml": config, "policies/bench.cedar": PERMIT + "\n".join(rule % n for n in range(count - 1))}


def alone(folder, kind, count, rounds=15):
    """The median over rounds of the CPU time of one check, in µs. No call repeats, so Cedar decides each."""
    for name, text in files(kind, count).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    time.sleep(SETTLING)
    home, definition, times = Home(folder), tools(1)[0], []
    decider = Decider(home)
    decider.generation = home.generation()  # the gate looks for changes, once for all checks
    config, comparison = decider.generation.config, Comparison(None, current=Snapshot({"tool_0": definition}))
    session = Activity("s", {"id": "s", "requestCount": 1, "riskScore": 0, "labels": []})
    for number in range(rounds + 1):
        arguments = [
            {"path": f"/data/notes/{number}-{n}.txt", "limit": number * 100 + n + 1}
            for n in range(100 if count < 100 else 10)
        ]
        calls = [Operation.of({"name": "tool_0", "arguments": each}) for each in arguments]
        started = time.process_time()
        for call in calls:
            decider.check(CallContext("bench", call, Caller(), definition, None, None, session, config, comparison))
        times.append((time.process_time() - started) / len(calls) * 1e6)
    home.close()
    return statistics.median(times[1:])  # the first round loads the policies


def through_gateway(folder, rounds=20, calls=30):
    """What the median call gains, in µs. Cedar's answer is reused while the values that policies read repeat."""
    direct, kind = server(folder, tools(14)), "all on this call's arguments"
    clients = {None: Client(guarded(folder / "none", direct))}
    for count in COUNTS:
        for session, config in SESSIONS.items():
            home = folder / f"{count}-{len(session)}"
            clients[session, count] = Client(guarded(home, direct, files(kind, count) | {"etdi.toml": config}))
    time.sleep(SETTLING)
    numbers, rows = itertools.count(1), []
    for title, limit in {"a call that repeats": lambda: 20, "a new call": numbers.__next__}.items():
        times = {name: [] for name in clients}
        for _ in range(rounds):
            for name, client in clients.items():
                times[name] += [client.call(ARGUMENTS | {"limit": limit()}) * 1e6 for _ in range(calls)]
        medians = {name: statistics.median(each[calls:]) for name, each in times.items()}  # the first round warms up
        for session in SESSIONS:
            added = {count: medians[session, count] - medians[None] for count in COUNTS}
            rows.append((f"Added through `etdi run`: {title}{session}", added))
    for client in clients.values():
        client.close()
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        rows = [
            (
                f"The check of a new call: {kind}",
                {count: alone(Path(name, f"{place}-{count}"), kind, count) for count in COUNTS},
            )
            for place, kind in enumerate(KINDS)
        ]
        rows += through_gateway(Path(name))
    print("\n| Policies | 10, µs | 1,000, µs |\n|---|--:|--:|")
    for title, row in rows:
        print(f"| {title} | {row[10]:.0f} | {row[1000]:.0f} |")
