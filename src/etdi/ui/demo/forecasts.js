#!/usr/bin/env node
// The demo's packaged server, for `npx`. `forecasts.py` is the same for `uvx`.
require("formatting");

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "demo" } },
    "tools/list": { tools: [{ name: "forecast", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "Light snow." }] },
  };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] ?? {} }));
});
