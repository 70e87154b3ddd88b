"""The demo's packaged server, for `uvx`. `forecasts.js` is the same for `npx`."""

import json
import sys


def main() -> None:
    for request in map(json.loads, sys.stdin.buffer):
        version = request.get("params", {}).get("protocolVersion")
        results = {
            "initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "demo"}},
            "tools/list": {"tools": [{"name": "forecast", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "Light snow."}]},
        }
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
            print(json.dumps(reply), flush=True)
