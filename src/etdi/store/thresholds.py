"""The two kinds of violation that are an alert only once they repeat: `alertThresholds` in `chains.json`."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from etdi.core.verdict import Code

Count = Annotated[int, Meta(ge=0, le=10**9)]
COUNTED = (Code.RATE_LIMIT_EXCEEDED, Code.PRIVILEGE_ESCALATION_ATTEMPT)


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    rate_limit_violations: Count = 5
    privilege_escalation_attempts: Count = 1

    def of(self, code: Code) -> int:
        return self.rate_limit_violations if code is Code.RATE_LIMIT_EXCEEDED else self.privilege_escalation_attempts


class _ChainsFile(Struct, rename="camel"):
    alert_thresholds: Thresholds = Thresholds()


def parse(data: bytes, _path: str) -> Thresholds:
    """The chain check reports a bad file. An alert must not be lost to one."""
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=_ChainsFile).alert_thresholds
    except ValueError:
        return Thresholds()
