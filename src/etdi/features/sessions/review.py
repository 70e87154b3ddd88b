"""Suggests labels for a server's tools in its review.

Annotations are the server's own claims, so a suggestion is never applied by itself.
"""

import json

from etdi.core.config import Config
from etdi.core.definitions import permissions
from etdi.core.definitions.permissions import Files, Network, Permission
from etdi.core.definitions.state import ServerState
from etdi.core.jsontext import Object
from etdi.core.messages import _
from etdi.core.notes import ReviewNote


def label_notes(config: Config, state: ServerState, signed: dict[str, tuple[str, ...]]) -> list[ReviewNote]:
    """Suggest labels for the tools that are new and have none. `signed` holds each tool's verified permissions."""
    known = {name for entry in state.baseline.accepted for name in entry.snapshot.tools} if state.baseline else ()
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, tool in {name: tool for snapshot in state.current for name, tool in snapshot.tools.items()}.items():
        if name in known or config.tool(state.name, name).labels:
            continue
        granted = [permissions.parse(text) for text in (*config.server(state.name).permissions, *signed.get(name, ()))]
        if labels := suggest(tool, granted):
            groups.setdefault(labels, []).append(name)
    notes = []
    for labels, tools in groups.items():
        line, table = f"labels = {json.dumps(labels)}", f'[tools."{state.name}/TOOL"]'
        message = _("To track data flow, consider {line} under {table} in etdi.toml.", line=line, table=table)
        notes.append(ReviewNote("label", "info", message, tuple(tools), data={"labels": labels}))
    return notes


def suggest(tool: Object, granted: list[Permission]) -> tuple[str, ...]:
    """Guess a tool's labels from its annotations and from what it is permitted to reach."""
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    reads, world = hints.get("readOnlyHint"), hints.get("openWorldHint")
    online = world is True or (world is not False and any(isinstance(each, Network) for each in granted))
    on_disk = reads is not False and any(isinstance(each, Files) for each in granted)
    private = ("private",) if on_disk or (reads is True and world is False) else ()
    # Even a tool that only reads the web sends data out, in the address that it asks for.
    return private + (("untrusted", "egress") if online else ())
