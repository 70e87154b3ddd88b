"""Recognises a script that is only the way to the real server, which it starts with a launcher such as `npx`.

Pinning such a script does not settle what runs, so it is shown as unpinned. This reads the text and runs nothing. It is
meant for scripts as people write them: one that hides what it starts is pinned like any other.
"""

import re
from collections.abc import Iterable

_COMMENT = re.compile(rb"^[ \t]*(?:#|//|/?\*).*", re.MULTILINE)
# A string that is a launcher's name or path, or a command line that starts with one.
_LAUNCHER = re.compile(
    rb"(?:[\"'`](?:[\w:.~${}/\\-]{0,200}[/\\])?|&& |exec |/c )"
    rb"(?:(?:npx|pnpx|pnx|bunx|uvx|pipx)(?:\.cmd|\.exe)?[\"'` ]"
    rb"|(?:npm|pnpm|yarn|bun|uv|docker|podman|nerdctl)(?:\.cmd|\.exe)?(?:[\"'`]| (?:exec|x|dlx|tool|run|container|-)))"
)
_STARTS_A_PROCESS = re.compile(
    rb"\b(?:subprocess|child_process|execa|zx|spawn\w*|exec[lv]\w*|system|Deno\.Command)\b|^exec\b", re.MULTILINE
)
_DEFINES_TOOLS = re.compile(
    rb"[\"']tools/list[\"']|ListToolsRequestSchema|\b(?:McpServer|MCPServer|FastMCP)\b|(?:from|import) mcp\.server\b"
    rb"|@modelcontextprotocol/(?:sdk/server|server[\"'/])"
)
# With these, even a script that speaks the protocol hands its work to another server.
_HANDS_OVER = re.compile(
    rb"\b(?:Stdio(?:Client)?Transport|StdioServerParameters|as_proxy|create_proxy|os\.exec[lv]\w*)\("
)
_STARTS_BY_ITSELF = re.compile(rb"\b(?:Npx|Uvx)StdioTransport\(")


def starts_another_server(sources: Iterable[bytes]) -> bool:
    """Whether a program with these source files starts a launcher, and is no server of its own."""
    starts = False
    for source in sources:
        text = _COMMENT.sub(b"", source)
        if _STARTS_BY_ITSELF.search(text) or (_HANDS_OVER.search(text) and _LAUNCHER.search(text)):
            return True
        if _DEFINES_TOOLS.search(text):
            return False
        starts = starts or bool(_STARTS_A_PROCESS.search(text) and _LAUNCHER.search(text))
    return starts
