"""An independent peer: the Python SDK's server checks the session and the mirrored headers."""

import socket
import threading
from typing import Annotated

import pytest
import uvicorn
from mcp.server import MCPServer
from pydantic import Field

from support.host import LEGACY, MODERN, text


def greet(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return f"Hello, {region}"


@pytest.mark.parametrize(("path", "era"), [("mcp", LEGACY), ("mcp", MODERN), ("sse", LEGACY)])
def test_a_configured_server_is_reviewed_and_called(world, path, era):
    sdk = MCPServer("sdk")
    sdk.add_tool(greet)
    app = sdk.sse_app() if path == "sse" else sdk.streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        world.configure(f'[servers.demo]\nurl = "http://127.0.0.1:{listener.getsockname()[1]}/{path}"')
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            world.accept()
            host = world.host([*world.command, "run", "demo"], era).greet()
            assert text(host.call("greet", {"region": " 世界"})) == "Hello,  世界"
        finally:
            world.close()
            server.should_exit = True
            thread.join()
