"""A pytest plugin that tries each mutant against the tests that reach its function. `mutate.py` loads it.

mutmut would start pytest anew for every mutant. Here the tests are collected once, and each trial is a fork.
"""

import json
import os
import resource
import signal
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from _pytest.runner import runtestprotocol
from mutmut.mutation.trampoline import set_mutant_under_test

MEMORY_BYTES = 4 << 30
CPU_SECONDS = 5  # for one test, on top of ten times what it takes without a mutant
WAITING_SECONDS = 60
ITEMS, SECONDS = {}, {}


def first_failure(mutant, tests):
    """Run tests in a fork. Returns the one that failed, crashed or ran out of time, or None if all passed."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            set_mutant_under_test(mutant)
            for test, following in zip(tests, [*tests[1:], None], strict=True):
                os.write(writing, f"{test}\n".encode())
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS + 10 * SECONDS[test])
                signal.alarm(WAITING_SECONDS)
                ITEMS[test].repr_failure = lambda *_arguments, **_options: ""  # a traceback is slow to format
                if any(report.failed for report in runtestprotocol(ITEMS[test], False, ITEMS.get(following))):
                    os._exit(1)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading) as started:
        last = started.read().splitlines()[-1]
    return last if os.waitpid(child, 0)[1] else None


def try_function(mutants, tests):
    """Try the mutants of one function. A test that has killed one goes first for the next."""
    if not tests:
        return dict.fromkeys(mutants, "not reached")
    if failed := first_failure("", tests):
        raise SystemExit(f"{failed} fails without a mutant, so it would seem to kill them all")
    results = {}
    for mutant in mutants:
        killer = first_failure(mutant, tests)
        results[mutant] = "killed" if killer else "survived"
        tests.sort(key=lambda test: test != killer)
    return results


def pytest_runtestloop(session):
    """Try the mutants in chosen.json, and write results.json."""
    stats = json.loads(Path("mutmut-stats.json").read_text())
    ITEMS.update((item.nodeid, item) for item in session.items)
    SECONDS.update(stats["duration_by_test"])
    by_function = defaultdict(list)
    for mutant in json.loads(Path("chosen.json").read_text()):
        by_function[mutant.partition("__mutmut_")[0]].append(mutant)
    reaching = [sorted(stats["tests_by_mangled_function_name"].get(name, ()), key=SECONDS.get) for name in by_function]
    results = {}
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for some in pool.map(try_function, by_function.values(), reaching):
            results |= some
            Path("results.json").write_text(json.dumps(results))
    return True
