"""Reads DSH's registry of MCP servers and tools, and names tools as DSH does. No I/O."""

import hashlib
import re
from typing import Any

from msgspec import Struct

from etdi.core.definitions.snapshot import Kind, Snapshot, index
from etdi.core.jsontext import Object

_EMPTY_RESULT = re.compile(r"\((.*) returned no [\w-]+ content\)", re.DOTALL)


def public_name(server: str, tool: str) -> str:
    """Return the name that DSH's MCP client gives a tool.

    JavaScript counts in UTF-16, so a character past U+FFFF gives two underscores.
    """
    joined = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", lambda match: "__" if match[0] > "\uffff" else "_", joined)
    if plain == joined and len(plain) <= 64:
        return plain
    hashed = re.sub("[\ud800-\udfff]", "\ufffd", f"{server}\0{tool}")
    return f"{plain[:51]}_{hashlib.sha256(hashed.encode()).hexdigest()[:12]}"


class ServerRow(Struct, frozen=True):
    """One server in DSH's configuration."""

    server: str
    command: str | None = None
    args: list[str] = []


class RegisteredTool(Struct, frozen=True):
    """A tool as DSH has registered it, under its public name. Its raw name is the one that its server gave it."""

    name: str
    description: Any = None
    parameters: Any = None
    output: Any = None
    empty: str = ""  # how DSH words an empty result of this tool: the one place where it keeps the raw name

    def definition(self, raw: str) -> Object:
        output = {"outputSchema": self.output} if self.output else {}
        return {"name": raw, "description": self.description, "inputSchema": self.parameters, **output}


class Registry(Struct, frozen=True):
    """The servers and MCP tools that DSH has at one moment."""

    rows: list[ServerRow] = []
    tools: list[RegisteredTool] = []

    def split(self, tool: RegisteredTool) -> tuple[str, str]:
        """Return a tool's server and its raw name.

        The public name cannot be reversed, so a guess is checked by making the public name from it again.
        """
        servers = sorted((row.server for row in self.rows), key=len, reverse=True)
        if raw := _EMPTY_RESULT.fullmatch(tool.empty):
            for server in servers:
                if public_name(server, raw[1]) == tool.name:
                    return server, raw[1]
        rest = tool.name.removeprefix("mcp__")
        server = next((server for server in servers if rest.startswith(f"{server}__")), rest.partition("__")[0])
        return server, rest.removeprefix(f"{server}__")

    def snapshots(self) -> dict[str, Snapshot]:
        """Return a snapshot for each server that has a tool."""
        listed: dict[str, list[Object]] = {}
        for tool in self.tools:
            server, raw = self.split(tool)
            listed.setdefault(server, []).append(tool.definition(raw))
        return {server: Snapshot(index(Kind.TOOL, tools)) for server, tools in listed.items()}
