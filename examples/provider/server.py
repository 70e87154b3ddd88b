"""A server whose tools are signed. `docs/signing.md` shows how to make its manifest.

python server.py MANIFEST
"""

import sys

from mcp.server import MCPServer

import etdi

server = MCPServer("units", middleware=[etdi.Provider(sys.argv[1])])


@server.tool()
def to_celsius(fahrenheit: float) -> float:
    """Convert a temperature from Fahrenheit to Celsius."""
    return round((fahrenheit - 32) / 1.8, 1)


if __name__ == "__main__":
    server.run()
