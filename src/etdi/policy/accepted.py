"""Reads the accepted tools from the store, to check policies against them."""

from etdi.home import Home
from etdi.policy.lint import Tool


def accepted_tools(home: Home) -> list[Tool]:
    """Returns the newest accepted definition of each server's tools."""
    config, tools = home.config(), []
    for record in home.servers.all():
        entries = record.baseline.accepted if record.baseline else ()
        for definition in {name: each for entry in entries for name, each in entry.snapshot.tools.items()}.values():
            tools.append(Tool.of(record.name, definition, config))
    return tools
