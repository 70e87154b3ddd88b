"""Suggesting labels in a review. Annotations are the server's own claims, so nothing here is ever applied."""

import json

from etdi.core.config import Config
from etdi.core.definitions import permissions
from etdi.core.definitions.permissions import Files, Network, Permission
from etdi.core.definitions.state import ServerState
from etdi.core.jsontext import Object
from etdi.core.notes import ReviewNote


def label_notes(config: Config, record: ServerState, signed: dict[str, tuple[str, ...]]) -> list[ReviewNote]:
    """Suggest labels for the tools that are new and have none. `signed` holds each tool's verified permissions."""
    known = {name for entry in record.baseline.accepted for name in entry.snapshot.tools} if record.baseline else ()
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, tool in {name: tool for snapshot in record.current for name, tool in snapshot.tools.items()}.items():
        if name in known or config.tool(record.name, name).labels:
            continue
        granted = [permissions.parse(text) for text in (*config.server(record.name).permissions, *signed.get(name, ()))]
        if labels := suggest(tool, granted):
            groups.setdefault(labels, []).append(name)
    notes = []
    for labels, tools in groups.items():
        line, table = f"labels = {json.dumps(labels)}", f'[tools."{record.name}/TOOL"]'
        text = f"To track data flow, consider {line} under {table} in etdi.toml."
        zh = f"如需跟踪数据流向，可在 etdi.toml 的 {table} 下设置 {line}。"
        notes.append(ReviewNote("label", "info", text, zh, tuple(tools), data={"labels": labels}))
    return notes


def suggest(tool: Object, granted: list[Permission]) -> tuple[str, ...]:
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    reads, world = hints.get("readOnlyHint"), hints.get("openWorldHint")
    online = world is True or (world is not False and any(isinstance(each, Network) for each in granted))
    on_disk = reads is not False and any(isinstance(each, Files) for each in granted)
    private = ("private",) if on_disk or (reads is True and world is False) else ()
    # Even a tool that only reads the web sends data out, in the address that it asks for.
    return private + (("untrusted", "egress") if online else ())
