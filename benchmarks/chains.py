"""What chain checks and scoring add to a call. `chains.py [CALLS]` also measures after that many.

It is the processor time of the gate itself, store included, from admission to the end of the call.
"""

import json
import statistics
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from harness import ARGUMENTS, guarded, server, tools

from etdi.core.definitions.comparison import LiveLists, RunningServer
from etdi.core.operations import CALL_TOKEN, Operation, Outcome
from etdi.gate import Gate
from etdi.gate.baselines import BaselineTracker
from etdi.gate.context import Permit
from etdi.store.home import Home

FLOW = {"etdi.toml": '[session]\ntrack = true\n[tools."bench/*"]\nlabels = ["private"]\n'}
LIMITS = {"default": {"callsPerMinute": 10**7, "callsPerHour": 10**8}}
CHAINS = {"chains.json": json.dumps({"allowedChains": ["tool_0->*"], "rateLimits": LIMITS})}
BATCH = 50  # about as many calls as a busy gateway makes between two flushes


class Bench:
    def __init__(self, home, command, files, nested=False):
        guarded(home, command, files)
        self.gate = Gate(Home(home), "bench")
        state, baselines = self.gate.home.servers.get("bench"), BaselineTracker(self.gate)
        baselines.identify(RunningServer(state.source, state.served_by))
        view, _, snapshot = next(state.comparisons())
        self.comparison, self.numbers, self.meta = baselines.compare(LiveLists(view, snapshot)), count(), {}
        if nested:
            self.meta = {CALL_TOKEN: self.admit("tool_0").call.meta[CALL_TOKEN]}

    def admit(self, tool):
        permit = self.gate.admit(Operation(tool, ARGUMENTS, self.meta, "0" * 64), self.comparison)
        if not isinstance(permit, Permit):
            raise SystemExit(f"a call was denied: {permit}")
        return permit

    def batch(self):
        """Microseconds for one call: before its dispatch, and in all."""
        before, started = 0, time.process_time()
        for _ in range(BATCH):
            asked = time.process_time()
            permit = self.admit(f"tool_{1 + next(self.numbers) % 3}")
            before += time.process_time() - asked
            self.gate.finish(permit, Outcome(False, "result", 200))
        self.gate.flush()
        return before / BATCH * 1e6, (time.process_time() - started) / BATCH * 1e6


def measure(benches):
    rounds = [[bench.batch() for bench in benches.values()] for _ in range(100)]
    for place, name in list(enumerate(benches))[1:]:
        before, total = (statistics.median(row[place][part] - row[0][part] for row in rounds) for part in (0, 1))
        print(f"| {name} | {next(benches[name].numbers):,} | {before:.0f} | {total:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = server(folder, tools(14))
        benches = {
            "unconfigured": Bench(folder / "plain", command, {}),
            "scoring": Bench(folder / "flow", command, FLOW),
            "with chains, the host's call": Bench(folder / "host", command, FLOW | CHAINS),
            "with chains, a nested call": Bench(folder / "nested", command, FLOW | CHAINS, nested=True),
        }
        print("| | Calls so far | Added before dispatch, µs | Added in all, µs |\n|---|--:|--:|--:|")
        measure(benches)
        if calls := int(sys.argv[1]) if len(sys.argv) > 1 else 10**6:
            aged = dict([next(iter(benches.items())), benches.popitem()])
            for _ in range(calls // BATCH):
                aged["with chains, a nested call"].batch()
            measure(aged)
        for bench in benches.values():
            bench.gate.home.close()
