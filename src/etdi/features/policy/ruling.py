"""Holds the account of one policy decision, for the audit record and for `policy test` and `explain`. No I/O."""

from msgspec import Struct

from etdi.core.jsontext import Object
from etdi.core.operations import ApprovalReason
from etdi.core.verdict import Denial
from etdi.features.policy.request import Decision, Entity, Judge


class Ruling(Struct):
    """How an operation was decided. The decider fills it in as far as its steps go."""

    source: str = ""  # the engine, and a digest of its files; empty where there is no policy
    denial: Denial | None = None
    approval: ApprovalReason | None = None
    policies: list[str] = []  # those that decided
    context: Object = {}  # what policies read, without `args` and `data`
    steps: list[tuple[Entity, str, Decision | None]] = []  # each resource, its classification, and the answer
    last: tuple[Judge, Entity, Object] | None = None  # the last question: who was asked, the resource and the context

    @property
    def outcome(self) -> str:
        return "deny" if self.denial else "ask" if self.approval else "allow"
