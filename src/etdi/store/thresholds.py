"""Reads `alertThresholds` in `chains.json`: how often two kinds of violation must occur to raise an alert."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from etdi.core.verdict import Code

Count = Annotated[int, Meta(ge=0, le=10**9)]
COUNTED = (Code.RATE_LIMIT_EXCEEDED, Code.PRIVILEGE_ESCALATION_ATTEMPT)


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    """How many violations of a session within an hour make an alert."""

    rate_limit_violations: Count = 5
    privilege_escalation_attempts: Count = 1

    def of(self, code: Code) -> int:
        return self.rate_limit_violations if code is Code.RATE_LIMIT_EXCEEDED else self.privilege_escalation_attempts


class _ChainsFile(Struct, rename="camel"):
    alert_thresholds: Thresholds = Thresholds()


def parse(data: bytes, _path: str) -> Thresholds:
    """Read the thresholds. A bad file gives the defaults, so that no alert is lost; the chain check reports it."""
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=_ChainsFile).alert_thresholds
    except ValueError:
        return Thresholds()
