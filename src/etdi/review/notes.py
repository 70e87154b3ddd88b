"""Everything that etdi has to say about a server under review, the most serious first."""

from typing import get_args

from etdi.core.definitions.normalise import SIGNATURE, meta
from etdi.core.definitions.state import ServerState
from etdi.core.notes import Level, ReviewNote
from etdi.features.hints import hint_notes
from etdi.features.pinning.review import code_notes
from etdi.features.sessions.review import label_notes
from etdi.features.signing import history
from etdi.store.home import Home


def signing_applies(home: Home, record: ServerState) -> bool:
    """Also where nothing on show is signed, as a tool that once was may not come back unsigned."""
    accepted = [entry.snapshot for entry in record.baseline.accepted] if record.baseline else []
    tools = (tool for snapshot in (*record.current, *accepted) for tool in snapshot.tools.values())
    required = home.config().server(record.name).signatures == "required"
    return required or any(SIGNATURE in meta(tool) for tool in tools) or bool(history.read(home.database, record.name))


def notes(home: Home, record: ServerState) -> list[ReviewNote]:
    signatures: list[ReviewNote] = []
    if signing_applies(home, record):
        from etdi.features.signing.review import signature_notes

        signatures = signature_notes(home, record)
    others = [
        *code_notes(home, record),
        *hint_notes(record, home.servers.all()),
        *label_notes(home, record, signatures),
    ]
    return signatures + sorted(others, key=lambda note: get_args(Level).index(note.level))
