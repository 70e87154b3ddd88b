"""Calls as trees, read out of the audit log."""

from msgspec import Struct

from etdi.core.jsontext import Object
from etdi.store.audit import Filter
from etdi.store.home import Home

_STARTS = ("allowed", "denied", "approval-required")
_ENDS = ("executed", "error")


class Node(Struct, frozen=True):
    """One call, with the calls that its tool made. `etdi audit tree --json` prints these fields."""

    seq: int  # of the record that allowed or denied the call
    time: str
    server: str
    tool: str
    verdict: str  # "denied", "approval-required", "executed", "error", or "allowed" while no end is recorded
    code: str | None
    ms: float | None
    session: str | None
    risk: int
    children: tuple["Node", ...]


def calls(home: Home, session: str | None, limit: int) -> tuple[list[Node], bool]:
    """Return the newest `limit` calls as trees, oldest first, and whether there are older calls.

    A call whose parent is older than those is a root.
    """
    has_older = False
    wanted = Filter({"event": _STARTS + _ENDS} | ({"session": (session,)} if session else {}))
    ends: dict[int, Object] = {}
    children: dict[int | None, list[Node]] = {}
    # Backwards, a call's end and its children all come before the call itself.
    for record in home.audit.backwards(wanted):
        if record["event"] in _ENDS:
            ends[record.get("call", 0)] = record
            continue
        if not limit:
            has_older = True
            break
        limit -= 1
        seq, end = record["seq"], ends.pop(record["seq"], record)
        node = Node(
            seq,
            record["time"],
            record["server"],
            record["tool"],
            end["event"],
            record["code"],
            end.get("ms"),
            record.get("session"),
            record.get("risk", 0),
            tuple(reversed(children.pop(seq, []))),
        )
        children.setdefault(record.get("parent"), []).append(node)
    return sorted((node for nodes in children.values() for node in nodes), key=lambda node: node.seq), has_older
