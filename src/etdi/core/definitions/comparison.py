"""The baseline's decisions: is the server blocked, what may the host see, may this definition be used?"""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from msgspec import Struct

from etdi.core.definitions.baseline import Source
from etdi.core.definitions.normalise import showable
from etdi.core.definitions.snapshot import Kind, Snapshot, View
from etdi.core.definitions.state import ServerState, State
from etdi.core.definitions.templates import may_expand_to
from etdi.core.jsontext import Object
from etdi.core.verdict import ASK_FOR_REVIEW, Code, Denial

Scope = Literal["tool", "server", "all"]


class Comparison(Struct, frozen=True, dict=True):
    """How one view of one server stands now."""

    block: Denial | None  # set when the whole server is blocked
    accepted: Snapshot = Snapshot()
    current: Snapshot | None = None  # None when the server has not been listed
    excluded: frozenset[str] = frozenset()
    show_unaccepted: bool = False
    revoked: frozenset[str] = frozenset()  # tools whose signing key is revoked, which the host is not shown

    @cached_property
    def waiting(self) -> bool:
        """Whether the user has something to review."""
        return bool(self.block or (self.current and self.current.digest != self.accepted.digest))

    def check(self, kind: Kind, name: str, *, vouched: bool = False) -> Denial | None:
        """`vouched`: the definition is not the baseline's, but the user accepted it earlier and lets it run."""
        if self.block:
            return self.block
        if self.current is None:
            return Denial.failure("the server has not listed its definitions")
        if kind is Kind.TOOL and name in self.excluded:
            return Denial(Code.TOOL_EXCLUDED, "The user excluded this tool. Ask the user if you need it.")
        accepted, current = self.accepted.digests.get((kind, name)), self.current.digests.get((kind, name))
        if accepted != current and not vouched:
            change = "was added" if accepted is None else "was removed" if current is None else "has changed"
            return Denial(Code.BASELINE_DRIFT, f"This {kind} {change} since the last review. {ASK_FOR_REVIEW}")
        if current is None:
            return Denial(Code.TOOL_UNKNOWN, f"The server has no such {kind}. Ask the user if you need it.")
        return None

    def check_resource(self, uri: str) -> Denial | None:
        """A resource may be read unless it comes from a template that is new or has changed."""
        for template in self.current.templates if self.current else ():
            if (denial := self.check(Kind.TEMPLATE, template)) and may_expand_to(template, uri):
                return denial
        return self.block

    def check_page(self, uri: str) -> Denial | None:
        if self.current and self.current.pages.get(uri) != self.accepted.pages.get(uri):
            return _for_review(Code.BASELINE_DRIFT, "This page is new or has changed since the last review.")
        return self.block

    def changed_tools(self) -> list[str]:
        listed = self.current.digests if self.current else {}
        return [
            name
            for (kind, name), now in listed.items()
            if kind is Kind.TOOL and now != self.accepted.digests.get((kind, name))
        ]

    def shown(self, kind: Kind) -> list[Object]:
        """The definitions for the host. The server's own copy is used only where it equals the accepted one."""
        definitions = self.accepted.of(kind)
        if self.current and (not self.waiting or (self.show_unaccepted and kind is Kind.TOOL)):
            definitions = self.current.of(kind)
        elif self.current:
            live = self.current.of(kind)
            definitions = {name: old if self.check(kind, name) else live[name] for name, old in definitions.items()}
        hidden = self.excluded | self.revoked if kind is Kind.TOOL else ()
        return [showable(definition) for name, definition in definitions.items() if name not in hidden]


def judge(
    record: ServerState,
    source: Source,
    view: View,
    current: Snapshot | None,
    scope: Scope,
    others: Iterable[ServerState],
    show_unaccepted: bool,
) -> Comparison:
    """`source` is what this gateway runs, and `others` are the servers that share its `scope = "all"`."""
    accepted = record.applicable(view, current)
    if record.baseline is None or accepted is None:
        code, cause = Code.BASELINE_MISSING, "This server has not been accepted yet."
        if record.invalid:
            code, cause = (
                Code.BASELINE_INVALID,
                "What was accepted of this server is damaged in etdi's store.",
            )
        return Comparison(_for_review(code, cause), Snapshot(), current, record.excluded, show_unaccepted)

    block = None
    if source != record.baseline.source:
        if "url" in source:
            block = _for_review(Code.BASELINE_DRIFT, "This server's address has changed since the last review.")
        else:
            block = _for_review(Code.CODE_CHANGED, "This server's code has changed since the last review.")
    elif scope != "tool" and current and current.digest != accepted.digest:
        block = _for_review(Code.BASELINE_DRIFT, "This server's definitions have changed since the last review.")
    elif scope == "all" and any(other.state is not State.ACCEPTED or other.removal for other in others):
        block = _for_review(Code.BASELINE_DRIFT, "Another server was added, changed or removed, which blocks all.")
    return Comparison(block, accepted, current, record.baseline.excluded, show_unaccepted)


def _for_review(code: Code, cause: str) -> Denial:
    return Denial(code, f"{cause} {ASK_FOR_REVIEW}")
