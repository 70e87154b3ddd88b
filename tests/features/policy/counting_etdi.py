"""Runs etdi, and notes each compilation of a policy or an input schema: `counting_etdi.py LOG ARGUMENT...`."""

import sys
from pathlib import Path
from types import SimpleNamespace

import cedarpy

from etdi.features.policy import arguments, cedar, rules
from etdi.ui.cli import main

LOG = Path(sys.argv.pop(1))


def counted(name, function):
    def wrapper(*given):
        with LOG.open("a") as log:
            log.write(f"{name}\n")
        return function(*given)

    return wrapper


policy_set = SimpleNamespace(from_str=counted("policy set", cedarpy.PolicySet.from_str))
cedar.cedarpy = SimpleNamespace(**vars(cedarpy) | {"PolicySet": policy_set})
rules.parse = counted("files", rules.parse)
arguments.InputSchema = counted("input schema", arguments.InputSchema)
main()
