// Starts sandbox-runtime's filtering proxy: `node proxy.mjs FOLDER`, with a line of settings on stdin.
// Prints a line of JSON when it is ready, and one for each blocked connection. Ends when stdin does.
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { SandboxManager: manager } = await import(pathToFileURL(join(process.argv[2], "dist", "index.js")));
const print = (value) => console.log(JSON.stringify(value));

for await (const line of createInterface({ input: process.stdin })) {
  await manager.initialize(JSON.parse(line), async (blocked) => {
    print(blocked);
    return false;
  });
  print({ socket: manager.getLinuxHttpSocketPath(), token: manager.getProxyAuthToken() });
}
await manager.reset();
process.exit();
