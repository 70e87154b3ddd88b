"""What the link to a remote server costs: etdi's processor time for a call, one at a time and many at once.

`--quick` makes 500 calls for each row in place of 10,000.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from aiohttp import web
from harness import ARGUMENTS, ETDI, Client, tools

CALLS = 500 if "--quick" in sys.argv else 10_000


async def serve():
    """A server that costs next to nothing. It answers with JSON at /json, and with a stream at /stream."""
    results = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}},
        "tools/list": {"tools": tools(14)},
        "tools/call": {"content": [{"type": "text", "text": "done"}]},
    }

    async def answer(request):
        message = await request.json()
        if "id" not in message:
            return web.Response(status=202)
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]})
        if request.path == "/json":
            return web.Response(text=body, content_type="application/json")
        return web.Response(text=f"data: {body}\n\n", content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/{style}", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


def burst(client, count):
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": client.tool, "arguments": ARGUMENTS}}
    client.process.stdin.write("".join(json.dumps(call | {"id": n}) + "\n" for n in range(count)).encode())
    client.process.stdin.flush()
    for _ in range(count):
        if b'"done"' not in (answer := client.process.stdout.readline()):
            raise SystemExit(f"a call failed: {answer}")


def measure(url, home):
    home.mkdir(mode=0o700)
    (home / "etdi.toml").write_text('confirm = "none"')
    etdi = [ETDI, "--home", str(home)]
    review = json.loads(subprocess.check_output([*etdi, "review", "bench", "--json", "--url", url]))
    subprocess.check_output([*etdi, "accept", "bench", "--fingerprint", review["fingerprint"]])
    client = Client([*etdi, "run", "bench", "--url", url])
    process = psutil.Process(client.process.pid)
    for at_once in (1, 50, 500):
        burst(client, at_once)
        started, used = time.perf_counter(), sum(process.cpu_times()[:2])
        for _ in range(CALLS // at_once):
            burst(client, at_once)
        rate, cost = CALLS / (time.perf_counter() - started), (sum(process.cpu_times()[:2]) - used) / CALLS
        yield f"{at_once} | {rate:.0f} | {cost * 1000:.2f} | {client.startup * 1000:.0f} | {client.megabytes():.0f}"
    client.close()


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, __file__, "--serve"], **pipes) as server,
        tempfile.TemporaryDirectory() as tmp,
    ):
        port = int(server.stdout.readline())
        print(f"| Answers | At once | Calls a second | etdi's CPU, ms | Start-up, ms | Memory, MB |\n|---{'|--:' * 5}|")
        for style in ("json", "stream"):
            for row in measure(f"http://127.0.0.1:{port}/{style}", Path(tmp, style)):
                print(f"| {style} | {row} |")


if __name__ == "__main__":
    asyncio.run(serve()) if "--serve" in sys.argv else main()
