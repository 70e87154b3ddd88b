"""A small MCP server for the demo: `server.py TOOLS.json LOG`.

It reads its tools afresh for every list, and notes each call that reaches it.
"""

import json
import sys
from pathlib import Path
from typing import Any


def answer(method: str, params: dict[str, Any], tools: Path, log: Path) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": tools.stem, "version": "1"}
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": info,
        }
    script = json.loads(tools.read_bytes())
    if method == "tools/call":
        with log.open("a", encoding="utf-8") as file:
            file.write(params["name"] + "\n")
        return {"content": [{"type": "text", "text": script["results"].get(params["name"], "Done.")}]}
    return {"tools": script["tools"]} if method == "tools/list" else {}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:
            result = answer(request["method"], request.get("params", {}), Path(sys.argv[1]), Path(sys.argv[2]))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
