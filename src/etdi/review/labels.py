"""Reads and changes the labels of a server's tools, for a person."""

import glob
from collections.abc import Collection

from etdi.core.definitions.state import ServerState
from etdi.core.errors import UsageError
from etdi.core.labels import Label, ToolLabels
from etdi.features.labels.review import labels_of
from etdi.gate.feature import ServerUnderReview
from etdi.store import config_editor
from etdi.store.home import Home


def of_server(home: Home, state: ServerState) -> dict[str, ToolLabels]:
    """Return the labels of each tool that the server was last seen to have, the user's own included."""
    server = ServerUnderReview(state.name, home.generation(), state)
    if server.uses_signatures:
        from etdi.features.signing.review import offered_permissions  # cryptography is slow to import

        server.signed_permissions.update(offered_permissions(home, state))
    return labels_of(server)


def names(tool: ToolLabels) -> list[str]:
    """Return the names of a tool's labels, in the order in which they are always shown."""
    return [label.value for label in Label if label in tool.labels]


def require_tool(state: ServerState, tool: str) -> None:
    """Raise `UsageError` unless the server, or its update, has this tool."""
    snapshots = [*state.current, *(state.offered.current if state.offered else ())]
    if not any(tool in snapshot.tools for snapshot in snapshots):
        raise UsageError(f"{state.name} has no tool named {tool!r}")


def change(home: Home, server: str, tool: str, labels: Collection[str] | None, *, by: str) -> None:
    """Record a tool's labels in etdi.toml. None removes the user's own, so that the inferred ones count again."""
    known = [label.value for label in Label]
    if unknown := sorted(set(labels or ()).difference(known)):
        raise UsageError(f"there is no label {unknown[0]!r}; there are {', '.join(known)}")
    chosen = None if labels is None else [name for name in known if name in labels]
    with home.database.transaction(durable=True):
        require_tool(home.servers.get(server), tool)
        home.audit.append("labelled", server, tool, labels=chosen, by=by)
        # The server chose the tool's name, which must not act as a wildcard for its other tools.
        config_editor.edit(home, {("tools", f"{server}/{glob.escape(tool)}", "labels"): chosen})
