"""Reads the accepted tools from the store, to check policies against them."""

from etdi.features.policy.lint import AcceptedTool
from etdi.store.home import Home


def accepted_tools(home: Home) -> list[AcceptedTool]:
    """Returns the newest accepted definition of each server's tools."""
    config, tools = home.config(), []
    for record in home.servers.all():
        entries = record.baseline.accepted if record.baseline else ()
        for definition in {name: each for entry in entries for name, each in entry.snapshot.tools.items()}.values():
            tools.append(AcceptedTool.of(record.name, definition, config))
    return tools
