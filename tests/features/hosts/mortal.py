"""For each line `[N, ARGUMENT...]`, runs etdi, kills it before its Nth step on a file, and prints its status.

It forks, so that etdi is imported once for all the runs.
"""

import json
import os
import signal
import sys

import tomlkit  # noqa: F401
import yaml  # noqa: F401

import etdi.ui.cli.protect
import etdi.ui.cli.review

STEPS = {"os.rename", "os.remove"}


def count(event, _arguments):
    global left
    if event in STEPS:
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)


for line in sys.stdin:
    left, *sys.argv[1:] = json.loads(line)
    if os.fork() == 0:
        os.dup2(2, 1)
        sys.addaudithook(count)
        etdi.ui.cli.main()
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
