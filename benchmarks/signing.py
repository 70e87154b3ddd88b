"""What signatures cost: verifying a server's tools once, and then checking one before each call."""

import statistics
import tempfile
import time

from harness import tools

from etdi.core.definitions.comparison import Comparison
from etdi.core.definitions.snapshot import Snapshot
from etdi.features.signing import pins, release
from etdi.features.signing.verifier import Verifier
from etdi.net import keys
from etdi.store.home import Home

TOOLS, CALLS = 200, 5000
SERVED_BY = ("pkg:npm/bench@1.0.0",)


def measure(home, algorithm):
    key = keys.SigningKey.of(keys.generate(algorithm))
    pins.add(home, algorithm, [key.public])
    plain = Snapshot({tool["name"]: tool for tool in tools(TOOLS)})
    terms = release.Release(algorithm, "1.0.0", (), ["fs:read:/data"], (), ["pkg:npm/bench"], None, 0, 2**32)
    signed = release.signed(plain, terms.claims(plain), key, ())
    standing, rounds = Comparison(None, signed, signed), []
    for _ in range(5):
        started, verifier = time.process_time(), Verifier(home, "bench")
        if not all(verifier.check(name, standing, SERVED_BY) for name in signed.tools):
            raise SystemExit("a tool counted as unsigned")
        rounds.append(time.process_time() - started)
    started = time.process_time()
    for _ in range(CALLS):
        verifier.check("tool_0", standing, SERVED_BY)
    return statistics.median(rounds) * 1e3, (time.process_time() - started) / CALLS * 1e6


if __name__ == "__main__":
    print(f"| Algorithm | {TOOLS} tools, once, ms of CPU | Each later call, µs |")
    print("|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        home = Home(folder)
        for algorithm in keys.ALGORITHMS:
            once, later = measure(home, algorithm)
            print(f"| {algorithm} | {once:.0f} | {later:.0f} |")
        home.close()
