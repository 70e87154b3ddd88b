"""What an application's user is asked. Only `text` and `covers` are escaped; other fields hold words as they came."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from etdi.core.definitions import diff
from etdi.core.definitions.state import ServerState
from etdi.core.visible import visible, visible_json
from etdi.features.approvals import prompt
from etdi.features.approvals.requests import Pending
from etdi.review.acceptance import CAVEAT
from etdi.review.notes import notes
from etdi.review.translation import note_as_json
from etdi.store.grants import Duration
from etdi.store.home import Home


@dataclass(frozen=True)
class Review:
    """A server is new or has changed. `changes` and `notes` are as in `etdi review --json`."""

    server: str
    fingerprint: str
    changes: list[dict[str, Any]]
    notes: list[dict[str, Any]]
    text: str


@dataclass(frozen=True)
class Approval:
    """One call waits for a person. The credentials in it are masked.

    `durations` are the answers on offer besides yes and no, and `covers` says what they would allow from then on.
    """

    server: str
    tool: str
    arguments: Any
    text: str
    durations: tuple[Duration, ...] = ()
    covers: str = ""


def review_of(home: Home, state: ServerState) -> Review:
    """Describe a server that waits for review, for the application's callback."""
    changes, found = diff.of_state(state), notes(home, state)
    lines = [f"{state.name}: {state.state.value}"]
    for note in found:
        about = f" [{', '.join(note.tools)}]" if note.tools else ""
        lines += [visible(f"{note.level}: {note.text}{about}"), *(f"  {visible(s)}" for s in note.quoted.splitlines())]
    for change in changes:
        lines.append(visible(f"{change.change} {change.kind} {change.name or ''}{change.path}"))
        sides = {"old": change.old, "new": change.new}
        lines += [f"  {side}: {visible_json(value)}" for side, value in sides.items() if value is not None]
    text = "\n".join([*lines, CAVEAT])
    return Review(state.name, state.fingerprint, list(map(asdict, changes)), list(map(note_as_json, found)), text)


def approval_of(pending: Pending) -> Approval:
    text, durations = "\n".join(prompt.lines(pending)), prompt.durations(pending)
    return Approval(pending.server, pending.tool, pending.arguments, text, durations, prompt.granted(pending))
